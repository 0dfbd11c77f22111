"""`nerfsmith serve`, the process that trains and renders for the add-on."""

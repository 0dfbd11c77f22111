"""The protocol between the add-on and its worker processes. Nothing here imports torch."""

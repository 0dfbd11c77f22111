"""The sidebar's controls for a field's object."""

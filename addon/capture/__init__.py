"""Capture, as it runs inside the background Blender. It changes the loaded scene freely and never saves it."""

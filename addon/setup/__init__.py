"""Installing the backend's Python environment from inside Blender. Only `status` and `task` import bpy."""

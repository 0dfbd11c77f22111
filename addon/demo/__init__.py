"""The demo scene, which is built inside the background Blender."""

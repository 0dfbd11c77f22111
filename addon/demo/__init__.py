"""The demo's scene, as it is built inside the background Blender."""

"""Rendering a dataset from a Blender scene. `job.py` is the entry point.

The user's Blender only takes the snapshot and works out the panel's preview and time estimate. Everything else runs in
a background Blender, which changes its copy of the scene freely and never saves it.
"""

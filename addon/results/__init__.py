"""Bringing views, meshes, volumes and points into a scene."""

"""Importing rendered views, meshes, volumes and point clouds into a scene."""

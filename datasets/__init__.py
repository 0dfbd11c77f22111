"""Cameras, camera rigs and dataset formats. This package imports neither torch nor bpy."""

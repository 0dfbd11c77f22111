"""Cameras, rigs and dataset formats. Imports neither torch nor bpy."""

"""Frames of a trained field, for files and for Blender's viewport."""

"""Capture. All but taking a snapshot and the panel's guesses runs in a background Blender, which changes its copy of
the scene freely and never saves it.
"""

"""Geometry from a field's density: a mesh, points or a volume."""

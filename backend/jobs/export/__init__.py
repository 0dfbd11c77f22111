"""Geometry from a field: a mesh, a point cloud or a volume.

`job.py` checks the request and writes the file. `extraction.py` runs the steps, and is the place to start reading.
"""

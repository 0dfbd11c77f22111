"""The `fast` preset: a sparse voxel grid with deferred shading. `field.py` is the place to start."""

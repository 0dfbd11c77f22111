"""The field of the `splats` preset: 3D Gaussians, and their rasteriser. Start reading at `field.py`."""

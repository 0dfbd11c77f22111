"""Exporting Gaussian splats. Start reading at `files.py`."""

"""The reader and writer of COLMAP's sparse models."""

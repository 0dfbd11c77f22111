"""Reading and writing images, datasets, videos, checkpoints and output folders."""

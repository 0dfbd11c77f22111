"""The names of the dataset formats. They are kept apart from the readers so that `--help` need not import numpy."""

from typing import Literal

WritableFormat = Literal["blender", "nerfstudio", "instant-ngp", "colmap"]
Format = WritableFormat | Literal["llff", "deepvoxels"]

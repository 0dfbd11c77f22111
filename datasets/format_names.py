"""The formats' names, apart from their code so that `--help` needs no numpy."""

from typing import Literal

WritableFormat = Literal["blender", "nerfstudio", "instant-ngp", "colmap"]
Format = WritableFormat | Literal["llff", "deepvoxels"]

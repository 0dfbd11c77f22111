"""What every reader returns and every writer takes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from .cameras import Array, Camera

SPLITS = ("train", "val", "test")
SPIRAL = "spiral"  # a further split with no images: the path for a forward-facing scene's video

Family = Literal["synthetic", "deepvoxels", "llff"]


@dataclass(frozen=True)
class View:
    camera: Camera
    image: Path  # need not exist: a pose alone can still be rendered


@dataclass(frozen=True, eq=False)
class Dataset:
    splits: dict[str, list[View]]
    dataset_to_scene: Array = field(default_factory=lambda: np.eye(4))  # a similarity, back to Blender's coordinates
    family: Family = "synthetic"
    bounds: tuple[float, float] = (2.0, 6.0)  # the released code's near and far, in camera z
    reduction: int = 1  # how many times smaller the images are than the photos that they were made from

"""What every reader returns and every writer takes."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from .cameras import Array, Camera

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class View:
    camera: Camera
    image: Path  # need not exist: a pose alone can still be rendered


@dataclass(frozen=True, eq=False)
class Dataset:
    splits: dict[str, list[View]]
    dataset_to_scene: Array = field(default_factory=lambda: np.eye(4))  # a similarity, back to Blender's coordinates

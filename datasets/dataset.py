"""What every reader returns and every writer takes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from .cameras import Array, Camera
from .format_names import Format

SPLITS = ("train", "val", "test")
SPIRAL = "spiral"  # a further split with no images: the path for a forward-facing scene's video
MOST_NAMED = 8

Family = Literal["synthetic", "deepvoxels", "llff"]  # which of the paper's recipes applies


@dataclass(frozen=True)
class View:
    camera: Camera
    image: Path  # need not exist: a pose alone can still be rendered
    mask: Path | None = None  # which pixels to use
    depth: Path | None = None

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.image, self.mask, self.depth) if path]


@dataclass(frozen=True, eq=False)
class PointCloud:
    positions: Array  # [n, 3], in the dataset's frame
    colours: NDArray[np.uint8]  # [n, 3], sRGB


@dataclass(frozen=True, eq=False)
class Dataset:
    splits: dict[str, list[View]]
    dataset_to_scene: Array = field(default_factory=lambda: np.eye(4))  # a similarity, back to Blender's coordinates
    family: Family = "synthetic"
    bounds: tuple[float, float] = (2.0, 6.0)  # the released code's near and far, in camera z
    reduction: int = 1  # how many times smaller the images are than the photos that they were made from
    format: Format = "blender"
    points: PointCloud | None = None  # on the scene's surfaces, with the outliers that the file has
    missing: tuple[Path, ...] = ()  # the images that its files name and that do not exist
    notes: tuple[str, ...] = ()  # to tell the user

    @property
    def views(self) -> list[View]:
        """Those of the training, validation and test splits. A view in two of them counts once."""
        return list(dict.fromkeys(view for split in SPLITS for view in self.splits.get(split, [])))

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))


def listed(names: Sequence[object]) -> str:
    """The first few names, for a message."""
    rest = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(map(str, names[:MOST_NAMED])) + rest

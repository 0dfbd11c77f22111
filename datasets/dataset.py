"""The dataset in memory, which every reader returns and every writer takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from .cameras import Array, Camera
from .format_names import Format

SPLITS = ("train", "val", "test")
SPIRAL = "spiral"  # This extra split has no images. It is the camera path for a forward-facing scene's video.
MAX_NAMES_SHOWN = 8  # A message lists this many names, and counts the rest.

# The NeRF paper has three kinds of dataset, each with its own training settings.
Family = Literal["synthetic", "deepvoxels", "llff"]


@dataclass(frozen=True)
class Matte:
    """How the subject is told from the rest of an image, beyond what the image's own files say."""

    frame: tuple[int, int, int, int] = (0, 0, 0, 0)  # the pixels to ignore at the left, top, right and bottom
    mask_is_alpha: bool = False  # The mask outlines the subject, so what it hides is transparent, not unknown.
    alpha_floor: int = 0  # An alpha up to this is noise, and is read as 0.


NO_MATTE = Matte()


@dataclass(frozen=True)
class View:
    """One image with its camera."""

    camera: Camera
    image: Path  # The file need not exist, because a pose alone can be rendered.
    mask: Path | None = None  # an image that marks the pixels to use
    depth: Path | None = None
    matte: Matte = NO_MATTE
    exposure: int = 0  # in stops. It applies only to a floating-point image

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.image, self.mask, self.depth) if path]


@dataclass(frozen=True, eq=False)
class PointCloud:
    positions: Array  # [n, 3], in the dataset's coordinates
    colours: NDArray[np.uint8]  # [n, 3], sRGB


@dataclass(frozen=True, eq=False)
class Dataset:
    """The views of each split, and what else a dataset's files say about the scene."""

    splits: dict[str, list[View]]
    dataset_to_scene: Array = field(default_factory=lambda: np.eye(4))  # a similarity into Blender's coordinates
    family: Family = "synthetic"
    bounds: tuple[float, float] = (2.0, 6.0)  # near and far in camera z, as the NeRF paper's code sets them
    reduction: int = 1  # how many times smaller the images are than the photos that they were made from
    format: Format = "blender"
    points: PointCloud | None = None  # points on the scene's surfaces, including any outliers in the file
    missing: tuple[Path, ...] = ()  # images that the dataset's files name but that do not exist
    notes: tuple[str, ...] = ()  # messages for the user about how the dataset was read
    up: tuple[float, float, float] | None = None  # the unit up direction, if it has been decided
    unusable: tuple[Path, ...] = ()  # the images of views that were left out for a fault in the camera or the file

    @property
    def views(self) -> list[View]:
        """The views of the training, validation and test splits. A view that is in two splits appears once."""
        return list(dict.fromkeys(view for split in SPLITS for view in self.splits.get(split, [])))

    def with_views(self, replacements: Mapping[View, View]) -> Self:
        """Return a copy in which the given views are replaced, in every split."""
        splits = {split: [replacements.get(view, view) for view in views] for split, views in self.splits.items()}
        return replace(self, splits=splits)

    def with_notes(self, *notes: str) -> Self:
        """Return a copy with `notes` appended."""
        return replace(self, notes=(*self.notes, *notes))


def summarise_names(names: Sequence[object]) -> str:
    """Join the first few names for a message, and count the rest."""
    rest = f" and {len(names) - MAX_NAMES_SHOWN} more" if len(names) > MAX_NAMES_SHOWN else ""
    return ", ".join(map(str, names[:MAX_NAMES_SHOWN])) + rest

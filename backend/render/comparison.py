"""A run's renders beside the true images of its dataset."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from ...datasets.dataset import Dataset, View
from ...datasets.errors import UserError
from ..core.metrics import Image, Mask
from ..core.scene_space import Vector
from ..io.dataset_loader import read_as_trained
from ..io.images import Pixels, on_background, read_mask, read_view
from ..runs.run import Run

ERROR_GAIN = 4


@dataclass(frozen=True)
class Comparison:
    image: Image  # takes the truth's colour where the mask leaves a pixel out, so that no window of a metric sees it
    truth: Image
    mask: Mask

    @classmethod
    def of(cls, rendered: Pixels, true: Pixels, mask: Mask, background: Vector) -> Self:
        image, truth = on_background(rendered, background), on_background(true, background)
        return cls(image if mask is None else np.where(mask[..., None], image, truth), truth, mask)

    def error_image(self) -> Pixels:
        return (np.abs(self.image - self.truth) * (ERROR_GAIN * 255)).round().clip(max=255).astype(np.uint8)


def true_image(view: View, downscale: int) -> tuple[Pixels, Mask]:
    mask = read_mask(view, downscale)
    if mask is not None and not mask.any():
        raise UserError(f"{view.mask} is all black, which leaves nothing of {view.image} to score. Repair the mask.")
    return read_view(view, downscale), mask


def dataset_of(run: Run, folder: Path) -> Dataset:
    """With the splits that the run was trained with."""
    dataset = read_as_trained(folder, len(run.read_cameras().splits["train"]))
    run.require_same_dataset(dataset, folder)
    return dataset

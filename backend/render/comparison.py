"""A run's renders paired with its dataset's ground-truth images, for metrics and error images."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...datasets.dataset import View
from ...datasets.errors import UserError
from ..core.metrics import Image, Mask
from ..core.scene_space import Vector
from ..io.images import Pixels, on_background, read_mask, read_view

ERROR_GAIN = 4  # an error image shows the absolute error multiplied by this


@dataclass(frozen=True)
class Comparison:
    """A render and its ground truth, composited over the same background.

    Pixels that the mask leaves out are copied from `truth` to `image`, so that no metric's window sees an error there.
    """

    image: Image
    truth: Image
    mask: Mask

    @classmethod
    def from_pixels(cls, rendered: Pixels, true: Pixels, mask: Mask, background: Vector) -> Self:
        image, truth = on_background(rendered, background), on_background(true, background)
        return cls(image if mask is None else np.where(mask[..., None], image, truth), truth, mask)

    def error_image(self) -> Pixels:
        return (np.abs(self.image - self.truth) * (ERROR_GAIN * 255)).round().clip(max=255).astype(np.uint8)


def read_ground_truth(view: View, downscale: int) -> tuple[Pixels, Mask]:
    """Read a view's ground-truth image, and its mask if it has one."""
    mask = read_mask(view, downscale)
    if mask is not None and not mask.any():
        raise UserError(f"{view.mask} is all black, which leaves nothing of {view.image} to score.", "Repair the mask.")
    return read_view(view, downscale), mask

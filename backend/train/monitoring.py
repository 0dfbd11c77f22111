"""Watching training: whether the field has collapsed to nothing, and a quick estimate of its held-out PSNR."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ...datasets.cameras import Camera
from ...datasets.dataset import Dataset
from ...datasets.splits import with_images
from ..core.metrics import psnr_from_mse
from ..core.scene_space import Vector
from ..core.state import State
from ..fields.base import Field, StepResult
from ..io.images import on_background, read_mask, read_view

MIN_PIXELS = 512  # smaller steps are judged together, until they have this many
MIN_VIEWS = 8  # so are steps of one view each, or a single bad view would decide
# The field's error is compared with that of an empty image. Below the first fraction of it, the field fits the images
# at all, and below the second it fits them well. The gap between the two keeps noise from deciding.
FITS_RATIO, GOOD_RATIO = 0.95, 0.7
MIN_EMPTY_ERROR = 1e-3  # below this nothing can be judged, as for a white subject on white
# A field may stop fitting for a while, as when the paper's early centre crop ends. After COLLAPSED_STEPS of that,
# training is stopped. After SUSPECT_STEPS, a run that reaches its end counts as collapsed.
COLLAPSED_STEPS, SUSPECT_STEPS = 1000, 200

HELD_OUT_VIEWS, HELD_OUT_PIXELS = 4, 4096


class CollapseMonitor:
    """Keeps the training PSNR, and judges whether the field fits the images better than an empty one would."""

    def __init__(self, state: State, step: int, background: Vector) -> None:
        self.was_good = bool(state.get("was_good", False))
        self.last_fitting_step = int(state.get("last_fitting_step", step))
        self.fits = False
        self.psnr: float | None = None
        self._background = background
        self._recent: deque[tuple[Tensor, Tensor, Tensor]] = deque()

    def state(self) -> State:
        return {name: torch.tensor(getattr(self, name), device="cpu") for name in ("was_good", "last_fitting_step")}

    def record(self, result: StepResult, is_one_view: bool = False) -> None:
        """Keep a step's result for `measure`. This does not wait for the device."""
        errors = result.errors if len(result.errors) >= MIN_PIXELS else result.errors.clone()
        self._recent.append((errors, result.true_colours, result.weights))
        while (len(self._recent) - 1) * len(errors) >= MIN_PIXELS and len(self._recent) > is_one_view * MIN_VIEWS:
            self._recent.popleft()

    def measure(self, step: int) -> None:
        """Update the PSNR and the verdict from the latest steps. Raises FloatingPointError for a loss of NaN."""
        errors, colours, weights = map(torch.cat, zip(*self._recent, strict=True))
        if not weights.any():  # masks hid every pixel, so there is nothing to judge by
            return
        # The released LLFF recipe composites on black, whatever the images' background is.
        empties = [(colours - colours.new_tensor(empty)).square().mean(1) for empty in (self._background, (0, 0, 0))]
        error, *empty_errors = ((torch.stack([errors, *empties]) * weights).sum(1) / weights.sum()).tolist()
        if not math.isfinite(error):
            raise FloatingPointError("the loss")
        empty_error, psnr = min(empty_errors), psnr_from_mse(error)
        self.psnr = round(psnr if self.psnr is None else 0.7 * self.psnr + 0.3 * psnr, 3)
        self.fits = empty_error < MIN_EMPTY_ERROR or error < FITS_RATIO * empty_error
        self.was_good |= empty_error >= MIN_EMPTY_ERROR and error < GOOD_RATIO * empty_error
        if self.fits:
            self.last_fitting_step = step

    def has_collapsed(self, step: int, finished: bool) -> bool:
        """A run that is only too short to have learnt anything does not count as collapsed."""
        steps_without_fit = step - self.last_fitting_step
        suspect = not self.fits and (self.was_good or steps_without_fit >= SUSPECT_STEPS)
        return steps_without_fit >= COLLAPSED_STEPS or (finished and suspect)


@dataclass(frozen=True)
class HeldOutPixels:
    """A fixed few thousand pixels of views that training never sees."""

    cameras: list[Camera]
    pixels: Tensor  # [3, pixels]: the index of each one's camera, its column and its row
    true_colours: Tensor  # [pixels, 3], over the background

    @classmethod
    def draw(cls, dataset: Dataset, downscale: int, background: Vector, device: torch.device) -> Self | None:
        """Draw from the validation views, or else from the test views. Returns None if neither has images."""
        trained = {view.image for view in dataset.splits["train"]}
        for split in ("val", "test"):
            if views := [view for view in with_images(dataset.splits.get(split, [])) if view.image not in trained]:
                break
        views = views[:: max(1, len(views) // HELD_OUT_VIEWS)][:HELD_OUT_VIEWS]
        random, pixels, colours = np.random.default_rng(0), [], []
        for index, view in enumerate(views):
            image, mask = read_view(view, downscale), read_mask(view, downscale)
            unmasked = np.arange(image[..., 0].size) if mask is None else np.flatnonzero(mask)
            chosen = random.choice(unmasked, min(HELD_OUT_PIXELS // len(views), len(unmasked)), replace=False)
            rows, columns = np.divmod(chosen, image.shape[1])
            pixels.append(np.stack([np.full_like(rows, index), columns, rows]))
            colours.append(on_background(image[rows, columns], background))
        if not any(map(len, colours)):
            return None
        cameras = [view.camera.downscaled(downscale) for view in views]
        return cls(
            cameras, torch.from_numpy(np.hstack(pixels)).to(device), torch.from_numpy(np.vstack(colours)).to(device)
        )

    def psnr(self, field: Field) -> float:
        colours = field.render_pixels(self.cameras, *self.pixels).over(field.space.background).clamp(0, 1)
        return round(psnr_from_mse(float((colours - self.true_colours).square().mean())), 2)

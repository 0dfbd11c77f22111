"""Whether the field is worth saving, judged by how it fits recent rays beside how an empty picture would."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ...datasets.dataset import Dataset
from ...datasets.splits import with_images
from ..core.field import Batch, Field, State
from ..core.metrics import psnr_of_error
from ..core.rays import Rays, camera_table, pixel_rays
from ..core.scene_space import SceneSpace
from ..io.images import on_background, read_mask, read_view

ENOUGH_RAYS = 512  # smaller batches are judged together
# The field's error as a share of the empty picture's. The gap between the two keeps noise from deciding.
NO_BETTER, GOOD = 0.95, 0.7
TOO_FAINT = 1e-3  # an empty picture's error under which nothing can be told, as for a white subject on white
# Steps of fitting no better than nothing. A field may dip for a while, as when the paper's early crop ends.
HOPELESS_STEPS, SUSPECT_STEPS = 1000, 200


class CollapseMonitor:
    def __init__(self, state: State, step: int) -> None:
        self.was_good = bool(state.get("was_good", False))
        self.last_fitting_step = int(state.get("last_fitting_step", step))
        self.fits = False
        self.psnr: float | None = None
        self._background = (1.0, 1.0, 1.0)
        self._recent: deque[tuple[Tensor, Tensor, Tensor]] = deque()

    def state(self) -> State:
        return {name: torch.tensor(getattr(self, name), device="cpu") for name in ("was_good", "last_fitting_step")}

    def note(self, errors: Tensor, batch: Batch) -> None:
        """After each step. Does not wait for the device."""
        self._background = batch.background
        self._recent.append((errors if len(errors) >= ENOUGH_RAYS else errors.clone(), batch.targets, batch.importance))
        while (len(self._recent) - 1) * len(errors) >= ENOUGH_RAYS:
            self._recent.popleft()

    def measure(self, step: int) -> None:
        """Raises FloatingPointError if the loss is not finite."""
        errors, targets, importance = map(torch.cat, zip(*self._recent, strict=True))
        odds_undone = importance.square()  # hard pixels are drawn more often, which would understate the PSNR
        colour = targets[:, :3]
        # The released LLFF recipe composites on black, whatever the images' background.
        empties = [(colour - colour.new_tensor(empty)).square().mean(1) for empty in (self._background, (0, 0, 0))]
        each = torch.stack([errors, *empties])
        error, *empty_errors = ((each * odds_undone).sum(1) / odds_undone.sum()).tolist()
        if not math.isfinite(error):
            raise FloatingPointError("the loss")
        empty, psnr = min(empty_errors), psnr_of_error(error)
        self.psnr = round(psnr if self.psnr is None else 0.7 * self.psnr + 0.3 * psnr, 3)
        self.fits = empty < TOO_FAINT or error < NO_BETTER * empty
        self.was_good |= empty >= TOO_FAINT and error < GOOD * empty
        if self.fits:
            self.last_fitting_step = step

    def has_collapsed(self, step: int, finished: bool) -> bool:
        """A run that is merely too short to have learnt anything has not."""
        idle_steps = step - self.last_fitting_step
        suspect = not self.fits and (self.was_good or idle_steps >= SUSPECT_STEPS)
        return idle_steps >= HOPELESS_STEPS or (finished and suspect)


VIEWS, RAYS = 4, 4096


@dataclass(frozen=True)
class HeldOutRays:
    rays: Rays
    colours: Tensor  # [rays, 3], on the background
    background: Tensor  # [3]

    @classmethod
    def draw(cls, dataset: Dataset, downscale: int, space: SceneSpace, device: torch.device) -> Self | None:
        """From the validation views, or else the test views. None if neither has images."""
        trained = {view.image for view in dataset.splits["train"]}
        for split in ("val", "test"):
            if views := [view for view in with_images(dataset.splits.get(split, [])) if view.image not in trained]:
                break
        views = views[:: max(1, len(views) // VIEWS)][:VIEWS]
        random, places, colours = np.random.default_rng(0), [], []
        for number, view in enumerate(views):
            pixels, mask = read_view(view, downscale), read_mask(view, downscale)
            usable = np.arange(pixels[..., 0].size) if mask is None else np.flatnonzero(mask)
            chosen = random.choice(usable, min(RAYS // len(views), len(usable)), replace=False)
            rows, columns = np.divmod(chosen, pixels.shape[1])
            places.append(np.stack([np.full_like(rows, number), columns, rows]))
            colours.append(on_background(pixels[rows, columns], space.background))
        if not any(map(len, colours)):
            return None
        table = camera_table([space.place(view.camera.downscaled(downscale)) for view in views], device)
        numbers, across, down = torch.from_numpy(np.hstack(places)).to(device)
        rays = space.warp(pixel_rays(table, numbers, across, down, space.near, space.far))
        truth = torch.from_numpy(np.vstack(colours)).to(device)
        return cls(rays, truth, truth.new_tensor(space.background))

    def psnr(self, field: Field) -> float:
        rendered = field.render(self.rays)
        colours = (rendered.colour + (1 - rendered.opacity[:, None]) * self.background).clamp(0, 1)
        return round(psnr_of_error(float((colours - self.colours).square().mean())), 2)

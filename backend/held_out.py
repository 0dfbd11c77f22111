"""A quick score during training: the PSNR of a fixed few thousand rays of views that the field never sees."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..datasets.dataset import Dataset
from ..datasets.splits import with_images
from .field import Field
from .images import on_background, read_mask, read_view
from .metrics import psnr_of_error
from .rays import Rays, camera_table, pixel_rays
from .space import SceneSpace

VIEWS, RAYS = 4, 4096


@dataclass(frozen=True)
class HeldOut:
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

"""Choosing the pixels that each training step sees."""

import math
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from .field import Batch, State
from .rays import SIZE, pixel_rays
from .space import SceneSpace
from .training_set import TILE, TrainingSet


class Sampler(Protocol):
    def draw(self, count: int, step: int, generator: torch.Generator) -> Batch: ...

    def report(self, errors: Tensor) -> None:
        """Take the errors of the batch last drawn."""

    def state(self) -> State: ...


class UniformSampler:
    """The released recipes: distinct pixels, of one image or of all, and of one image at first only from its middle."""

    def __init__(self, views: TrainingSet, space: SceneSpace, one_image: bool, crop_steps: int) -> None:
        self.views, self.space, self.one_image, self.crop_steps = views, space, one_image, crop_steps
        self.sizes = np.array([(camera.width, camera.height) for camera in views.cameras])

    def draw(self, count: int, step: int, generator: torch.Generator) -> Batch:
        # Chosen on the host, which would otherwise wait for the device to learn the image's size.
        random, device = np.random.default_rng(generator.initial_seed()), self.views.pixels.device
        chosen = random.integers(len(self.sizes), size=1) if self.one_image else np.arange(len(self.sizes))
        margins = self.sizes[chosen] // 4 * (self.one_image and step < self.crop_steps)
        sizes = self.sizes[chosen] - 2 * margins
        ends = sizes.prod(1).cumsum()
        pixels = random.choice(ends[-1], count, replace=count > ends[-1])
        image = np.searchsorted(ends, pixels, side="right")
        down, across = np.divmod(pixels - (ends - sizes.prod(1))[image], sizes[image, 0])
        place = np.stack([chosen[image], margins[image, 0] + across, margins[image, 1] + down]).astype(np.int32)
        views, columns, rows = torch.from_numpy(place).to(device, non_blocking=True)
        rays = self.space.warp(pixel_rays(self.views.table, views, columns, rows, self.space.near, self.space.far))
        return Batch(rays, self.views.targets(views, columns, rows), torch.ones(count, device=device), has_alpha=False)

    def report(self, errors: Tensor) -> None:
        pass

    def state(self) -> State:
        return {}


class ErrorSampler:
    """Pixels on and around the subject, drawn more often where the recent error is high."""

    POOL_BATCHES, MIN_POOL = 16, 1 << 17  # batches are drawn together, as each draw sweeps all the tiles

    def __init__(self, views: TrainingSet, space: SceneSpace, margin: float, state: State) -> None:
        """`margin` is how many pixels the hull may reach beyond the subject's outline."""
        self.views, self.space = views, space
        near_subject = views.covered.clone()
        for _ in range(math.ceil(margin / TILE)):
            for flags in (near_subject, near_subject.transpose(1, 2)):
                before = flags.clone()
                flags[:, 1:] |= before[:, :-1]
                flags[:, :-1] |= before[:, 1:]
        self.sizes = views.table[:, SIZE : SIZE + 2].int()
        _, down, across = near_subject.shape
        near_subject &= (torch.arange(down, device=self.sizes.device) * TILE < self.sizes[:, 1:])[:, :, None]
        near_subject &= (torch.arange(across, device=self.sizes.device) * TILE < self.sizes[:, :1])[:, None]
        self.tiles = near_subject.nonzero().int()  # [tiles, 3]: view, row, column
        self.errors = torch.full((len(self.tiles),), 0.003, device=self.tiles.device)
        if "errors" in state and state["errors"].shape == self.errors.shape:
            self.errors.copy_(state["errors"])
        self.pool: list[Batch] = []
        self.drawn = self.tiles.new_empty(0, dtype=torch.long)
        self.reported: list[Tensor] = []

    def draw(self, count: int, step: int, generator: torch.Generator) -> Batch:
        if not self.pool or len(self.pool[0].rays) != count:
            self._absorb_reports()
            self._fill_pool(count, generator)
        return self.pool.pop(0)

    def report(self, errors: Tensor) -> None:
        self.reported.append(errors.clone())

    def state(self) -> State:
        return {"errors": self.errors}

    def _absorb_reports(self) -> None:
        if self.reported:
            errors = torch.cat(self.reported)
            tiles = self.drawn[: len(errors)]
            self.errors[tiles] = self.errors[tiles].lerp(errors, 0.3)
            self.reported = []

    def _fill_pool(self, count: int, generator: torch.Generator) -> None:
        device, batches = self.tiles.device, max(self.POOL_BATCHES, self.MIN_POOL // count)
        odds = (self.errors + 0.05 * self.errors.mean()).sqrt_().add_(1e-6)
        cumulative = odds.cumsum(0, dtype=torch.float64)
        # One draw in each of many even strata, dealt out in turn, spreads every batch over all the views.
        total = count * batches
        strata = torch.arange(total, dtype=torch.float64, device=device)
        strata += torch.rand(total, device=device, generator=generator)
        drawn = torch.searchsorted(cumulative, strata * (cumulative[-1] / total)).clamp_(max=len(odds) - 1)
        order = torch.rand(batches, device=device, generator=generator).argsort()
        self.drawn = drawn.view(count, batches).T[order].flatten()
        views, rows, columns = self.tiles[self.drawn].unbind(1)
        within = torch.randint(TILE, (2, total), dtype=torch.int32, device=device, generator=generator)
        last = self.sizes[views] - 1
        columns, rows = (columns * TILE + within[0]).minimum(last[:, 0]), (rows * TILE + within[1]).minimum(last[:, 1])
        rays = self.space.warp(pixel_rays(self.views.table, views, columns, rows, self.space.near, self.space.far))
        targets = self.views.targets(views, columns, rows)
        # Only half of the bias is undone: hard pixels should still count for more.
        importance = (odds.mean() / odds[self.drawn]).sqrt_()
        parts = [slice(start, start + count) for start in range(0, total, count)]
        self.pool = [Batch(rays[part], targets[part], importance[part], self.views.has_alpha) for part in parts]

"""Choosing the pixels that each training step sees."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import quadrants as qd
import torch
from torch import Tensor

from ..core.field import Batch, State
from ..core.rays import SIZE, pixel_rays
from ..core.scene_space import SceneSpace
from ..runtime.kernels import Floats, Floats2, Ints, Ints2
from .training_images import TILE, TrainingImages

NEIGHBOURS = 256  # how many rays in a row a coherent batch takes from one place
SWEEP_SCALE = 1 << 23
POOL_RAYS = 1 << 17


class Sampler(Protocol):
    def draw(self, count: int, step: int, generator: torch.Generator) -> Batch: ...

    def report(self, errors: Tensor) -> None:
        """Take the errors of the batch last drawn."""

    def state(self) -> State: ...


class UniformSampler:
    """The released recipes: distinct pixels, of one image or of all, and of one image at first only from its middle."""

    def __init__(self, views: TrainingImages, space: SceneSpace, one_image: bool, crop_steps: int) -> None:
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
        targets, usable = self.views.targets(views, columns, rows, self.space.background), self.views.usable
        importance = (
            torch.ones(count, device=device) if usable is None else usable[views, rows // TILE, columns // TILE]
        )
        return Batch(rays, targets, importance.float(), False, self.space.background, torch.zeros(count, device=device))

    def report(self, errors: Tensor) -> None:
        pass

    def state(self) -> State:
        return {}


@dataclass
class Pool:
    """Many batches that are drawn together, and whose errors are taken in together. That saves launching kernels."""

    batch: Batch
    tiles: Tensor  # of each ray
    errors: Tensor
    used: int = 0


class ErrorSampler:
    """Pixels on and around the subject, drawn more often where the recent error is high.

    If `coherent`, the tiles are kept in the order in which a curve through space meets what they show. Successive
    batches then sweep along that curve at many places at once, and a grid finds most of what it reads in the cache.
    """

    def __init__(
        self, views: TrainingImages, space: SceneSpace, margin: float | None, coherent: bool, state: State
    ) -> None:
        """`margin` is how many pixels the hull may reach beyond the subject's outline, or None if there is no hull."""
        self.views, self.space, self.coherent = views, space, coherent
        self.sizes = views.table[:, SIZE : SIZE + 2].int()
        self.tiles = self._wanted_tiles(margin).nonzero().int().contiguous()  # view, row, column
        self.errors = torch.full((len(self.tiles),), 0.003, device=self.tiles.device)
        if "errors" in state and state["errors"].shape == self.errors.shape:
            self.errors.copy_(state["errors"])
        self.numbers = torch.arange(len(self.tiles), dtype=torch.int32, device=self.tiles.device)  # before sorting
        self.places = torch.zeros_like(self.numbers)  # along the curve
        self.rays_unsorted, self.rays_between_sorts = 0, 0
        self.count, self.swept, self.sweep_batches = 0, 0, 1  # the batches' size, and how far their sweep has come
        self.pool: Pool | None = None

    def draw(self, count: int, step: int, generator: torch.Generator) -> Batch:
        if self.pool is None or self.pool.used == len(self.pool.tiles) or count != self.count:
            self._absorb_pool()
            self.pool = self._new_pool(count, generator)
        return self.pool.batch[self.pool.used : self.pool.used + count]

    def report(self, errors: Tensor) -> None:
        assert self.pool is not None
        self.pool.errors[self.pool.used : self.pool.used + len(errors)] = errors
        self.pool.used += len(errors)

    def state(self) -> State:
        self._absorb_pool()
        return {"errors": torch.empty_like(self.errors).index_put_((self.numbers,), self.errors).bfloat16()}

    def _absorb_pool(self) -> None:
        if (pool := self.pool) and pool.used:
            _absorb(
                pool.tiles[: pool.used],
                pool.errors,
                pool.batch.rays.packed,
                pool.batch.depths,
                self.errors,
                self.places,
            )
            self.rays_unsorted += pool.used
        self.pool = None

    def _wanted_tiles(self, margin: float | None) -> Tensor:
        wanted = torch.ones_like(self.views.covered) if margin is None else self.views.covered.clone()
        for _ in range(math.ceil((margin or 0) / TILE)):
            for flags in (wanted, wanted.transpose(1, 2)):
                before = flags.clone()
                flags[:, 1:] |= before[:, :-1]
                flags[:, :-1] |= before[:, 1:]
        if self.views.backdrop:  # a doubting hull may reach anywhere
            wanted[:, ::3, ::3] = True
        _, down, across = wanted.shape
        wanted &= (torch.arange(down, device=self.sizes.device) * TILE < self.sizes[:, 1:])[:, :, None]
        wanted &= (torch.arange(across, device=self.sizes.device) * TILE < self.sizes[:, :1])[:, None]
        return wanted if self.views.usable is None else wanted & self.views.usable

    def _sort_tiles(self) -> None:
        """Ever more seldom, as surfaces settle."""
        if self.rays_unsorted > max(self.rays_between_sorts, len(self.tiles) // 2):
            self.places, order = self.places.sort(stable=True)
            self.tiles, self.errors, self.numbers = (
                table.index_select(0, order) for table in (self.tiles, self.errors, self.numbers)
            )
            self.rays_unsorted, self.rays_between_sorts = 0, 2 * self.rays_unsorted

    def _start_sweep(self, count: int) -> None:
        # A larger batch means a larger grid, which takes a longer sweep.
        batches = count * count // SWEEP_SCALE if self.coherent and count % NEIGHBOURS == 0 else 0
        if batches > 1:
            self._sort_tiles()
        self.sweep_batches = batches if batches > 1 and self.rays_between_sorts else 1
        self.odds = (self.errors + (0.05 * self.errors.mean() + 1e-12)).sqrt_()
        self.odds /= self.odds.mean()
        self.cumulative, self.swept = self.odds.cumsum(0, dtype=torch.float64), 0

    def _new_pool(self, count: int, generator: torch.Generator) -> Pool:
        if self.swept >= self.sweep_batches or count != self.count:
            self._start_sweep(count)
        device, batches, self.count = self.tiles.device, max(POOL_RAYS // count, 1), count
        # One draw in each of many even strata spreads a sweep over all the tiles. A batch has a run from each part.
        run = NEIGHBOURS if self.sweep_batches > 1 else 1
        runs = torch.arange(count // run, dtype=torch.float64, device=device) * self.sweep_batches
        runs = runs + (torch.arange(self.swept, self.swept + batches, device=device) % self.sweep_batches)[:, None]
        strata = runs[..., None] * run + torch.arange(run, device=device)
        strata += torch.rand(strata.shape, device=device, generator=generator)
        strata *= self.cumulative[-1] / (count * self.sweep_batches)
        drawn = torch.searchsorted(self.cumulative, strata.flatten(), out_int32=True).clamp_(max=len(self.odds) - 1)
        total, self.swept = len(drawn), self.swept + batches
        views, columns, rows = pixels = drawn.new_empty(3, total)
        _pick_pixels(self.tiles, drawn, torch.rand(total, device=device, generator=generator), self.sizes, pixels)
        rays = self.space.warp(pixel_rays(self.views.table, views, columns, rows, self.space.near, self.space.far))
        targets = self.views.targets(views, columns, rows, self.space.background)
        # Only half of the bias is undone: hard pixels should still count for more.
        importance = self.odds.index_select(0, drawn).rsqrt_()
        batch = Batch(
            rays, targets, importance, self.views.has_alpha, self.space.background, torch.zeros_like(importance)
        )
        return Pool(batch, drawn, torch.empty_like(importance))


@qd.kernel(fastcache=True)
def _pick_pixels(tiles: Ints2, drawn: Ints, draws: Floats, sizes: Ints2, pixels: Ints2) -> None:
    """The view, column and row of a pixel in each drawn tile."""
    qd.loop_config(block_dim=512)
    for ray in range(drawn.shape[0]):
        tile, within = drawn[ray], qd.min(int(draws[ray] * TILE * TILE), TILE * TILE - 1)
        view = tiles[tile, 0]
        pixels[0, ray] = view
        pixels[1, ray] = qd.min(tiles[tile, 2] * TILE + (within & TILE - 1), sizes[view, 0] - 1)
        pixels[2, ray] = qd.min(tiles[tile, 1] * TILE + within // TILE, sizes[view, 1] - 1)


@qd.func
def _every_third_bit(number: int) -> int:
    number = (number | number << 16) & 0x030000FF
    number = (number | number << 8) & 0x0300F00F
    number = (number | number << 4) & 0x030C30C3
    return (number | number << 2) & 0x09249249


@qd.kernel(fastcache=True)
def _absorb(tiles: Ints, errors: Floats, rays: Floats2, depths: Floats, tile_errors: Floats, places: Ints) -> None:
    """Update each tile's error, and its place on the Morton curve. Of two rays in one tile, either may win."""
    qd.loop_config(block_dim=512)
    for ray in range(tiles.shape[0]):
        tile, t = tiles[ray], depths[ray]
        tile_errors[tile] = 0.7 * tile_errors[tile] + 0.3 * qd.min(errors[ray], 1.0)
        if t > 0:
            x, y, z = rays[ray, 0] + t * rays[ray, 3], rays[ray, 1] + t * rays[ray, 4], rays[ray, 2] + t * rays[ray, 5]
            squeeze = 511 / (1 + qd.max(abs(x), abs(y), abs(z)))
            i, j, k = int(x * squeeze + 512) & 1023, int(y * squeeze + 512) & 1023, int(z * squeeze + 512) & 1023
            places[tile] = _every_third_bit(i) << 2 | _every_third_bit(j) << 1 | _every_third_bit(k)

"""Batches of training rays, and the two samplers that choose their pixels: uniformly, or by the recent error."""

import math
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import quadrants as qd
import torch
from torch import Tensor

from ..core.morton import morton_code
from ..core.projection import SIZE
from ..core.rays import Rays
from ..core.scene_space import SceneSpace, Vector
from ..core.state import State
from ..core.voxel_mask import mean_side
from ..runtime.kernels import Floats, Floats2, Ints, Ints2
from .training_images import TILE, TrainingImages
from .visual_hull import HULL_RESOLUTION

INITIAL_TILE_ERROR = 0.003
TILE_ERROR_RATE = 0.3  # the weight of a new ray in its tile's moving average
# The hull outvotes a few views, so it can stick out further in those. A sparse grid of background tiles clears that.
# A keyed background leaves the hull looser, and needs more of them.
BACKGROUND_STRIDE, KEYED_BACKGROUND_STRIDE = 8, 3
PREFETCHED_RAYS = 1 << 17
RAYS_PER_CLUSTER = 256  # a coherent batch takes this many consecutive rays from one place in the scene
# A sweep lasts batch_size² / SWEEP_SCALE batches: 2 at 4,096 rays, and 32 at 16,384. The batch grows with the grid, and
# a larger grid needs a longer sweep to stay in the cache.
SWEEP_SCALE = 1 << 23


@dataclass(frozen=True)
class Batch:
    rays: Rays
    view_indices: Tensor  # [rays] int32: which of the training images each ray comes from
    targets: Tensor  # [rays, 4]: the colour over the background, and alpha, which is -1 where it is unknown
    importance_weights: Tensor  # [rays]: the weight of each ray's loss, which is about 1
    # [rays]: an output. A field may write here the t at which each ray ended, for the sampler to sort its tiles by.
    hit_depths: Tensor
    background: Vector
    has_alpha: bool  # whether the field's opacity should be trained to match the targets' alpha

    def __len__(self) -> int:
        return len(self.rays)

    def __getitem__(self, index: slice | Tensor) -> Self:
        tensors = self.view_indices, self.targets, self.importance_weights, self.hit_depths
        view_indices, targets, weights, depths = (tensor[index] for tensor in tensors)
        return type(self)(self.rays[index], view_indices, targets, weights, depths, self.background, self.has_alpha)

    @property
    def inverse_sampling_prob(self) -> Tensor:
        """Weights [rays] that make a mean over this batch an unbiased estimate of the mean over all pixels."""
        return self.importance_weights.square()


class PixelSampler(Protocol):
    def draw(self, batch_size: int, step: int, generator: torch.Generator) -> Batch: ...

    def record_errors(self, errors: Tensor) -> None:
        """Take each ray's error in the batch that was drawn last."""

    def drop_left_out_views(self) -> None:
        """Stop drawing from the views that the images mark as left out."""

    def state(self) -> State: ...


class UniformSampler:
    """Draws distinct pixels uniformly, as the released NeRF code does.

    With `one_image`, each batch comes from a single image, and for the first `crop_steps` only from its central half.
    """

    def __init__(self, images: TrainingImages, space: SceneSpace, one_image: bool, crop_steps: int) -> None:
        self.images, self.space = images.in_field_coordinates(space), space
        self.one_image, self.crop_steps = one_image, crop_steps
        self.image_sizes = np.array([(camera.width, camera.height) for camera in images.cameras])
        self.drop_left_out_views()

    def drop_left_out_views(self) -> None:
        self.views = np.flatnonzero(~self.images.left_out.cpu().numpy())

    def draw(self, batch_size: int, step: int, generator: torch.Generator) -> Batch:
        # The pixels are chosen on the host, which would otherwise wait for the device to tell it the image's size.
        random, device = np.random.default_rng(generator.initial_seed()), self.images.pixels.device
        chosen = self.views[random.integers(len(self.views), size=1)] if self.one_image else self.views
        margins = self.image_sizes[chosen] // 4 * (self.one_image and step < self.crop_steps)
        sizes = self.image_sizes[chosen] - 2 * margins
        ends = sizes.prod(1).cumsum()
        flat_indices = random.choice(ends[-1], batch_size, replace=batch_size > ends[-1])
        image = np.searchsorted(ends, flat_indices, side="right")
        y, x = np.divmod(flat_indices - (ends - sizes.prod(1))[image], sizes[image, 0])
        on_host = np.stack([chosen[image], margins[image, 0] + x, margins[image, 1] + y]).astype(np.int32)
        views, columns, rows = pixels = torch.from_numpy(on_host).to(device, non_blocking=True)
        weights = self.images.unmasked[self.images.tile_indices(views, columns, rows)].float()
        return _batch_from_pixels(self.images, self.space, pixels, weights, has_alpha=False)

    def record_errors(self, errors: Tensor) -> None:
        pass

    def state(self) -> State:
        return {}


@dataclass
class Prefetch:
    """Many batches that are drawn at once, and whose errors are merged at once. That saves kernel launches."""

    batch: Batch
    tile_indices: Tensor  # [rays]
    errors: Tensor  # [rays]
    used: int = 0  # the number of rays that have been trained on


class ErrorSampler:
    """Importance sampling from an error map, as in Instant-NGP: tiles with a high recent error are drawn more often.

    A tile's probability p, relative to uniform sampling, goes with the square root of its error. A ray's loss is
    weighted by 1 / √p, where 1 / p would be unbiased, so hard pixels deliberately count for more.

    In a bounded scene, most of the background's tiles are never drawn.

    A voxel grid spends more time on cache misses than on arithmetic, and `coherent` batches reduce them. The tiles are
    sorted along a Morton (Z-order) curve through the points where their rays ended. The curve is cut into equal parts,
    a batch takes a cluster of consecutive tiles from each part, and the next batch carries on where it stopped. One
    pass along the parts is a sweep.
    """

    def __init__(self, images: TrainingImages, space: SceneSpace, coherent: bool, state: State) -> None:
        self.images, self.space, self.coherent = images.in_field_coordinates(space), space, coherent
        self.image_sizes = self.images.camera_table[:, SIZE : SIZE + 2].int()
        # The next four tensors have an entry for each tile that can be drawn, and are sorted together.
        self.tiles = images.tile_coordinates(self._sampled_tiles())  # view, tile row, tile column
        self.errors = torch.full((len(self.tiles),), INITIAL_TILE_ERROR, device=self.tiles.device)
        self.unsorted_indices = torch.arange(len(self.tiles), dtype=torch.int32, device=self.tiles.device)
        self.morton_codes = torch.zeros_like(self.unsorted_indices)
        if "errors" in state and state["errors"].shape == self.errors.shape:
            self.errors.copy_(state["errors"])
        self.rays_since_sort, self.sort_interval = 0, 0
        self.batch_size, self.sweep_position, self.sweep_length = 0, 0, 1  # the last two count batches
        self.prefetch: Prefetch | None = None
        self.num_tiles = len(self.tiles)
        if images.left_out.any():
            self.drop_left_out_views()

    def draw(self, batch_size: int, step: int, generator: torch.Generator) -> Batch:
        if self.prefetch is None or self.prefetch.used == len(self.prefetch.batch) or batch_size != self.batch_size:
            self._merge_errors()
            self.prefetch = self._prefetch(batch_size, generator)
        return self.prefetch.batch[self.prefetch.used : self.prefetch.used + batch_size]

    def drop_left_out_views(self) -> None:
        self._merge_errors()
        kept = (~self.images.left_out[self.tiles[:, 0]]).nonzero()[:, 0]
        self._select_tiles(kept)
        self.sweep_position = self.sweep_length  # the next batch starts a new sweep

    def record_errors(self, errors: Tensor) -> None:
        assert self.prefetch is not None
        self.prefetch.errors[self.prefetch.used : self.prefetch.used + len(errors)] = errors
        self.prefetch.used += len(errors)

    def state(self) -> State:
        self._merge_errors()
        return {
            "errors": self.errors.new_zeros(self.num_tiles).index_put_((self.unsorted_indices,), self.errors).bfloat16()
        }

    def _sampled_tiles(self) -> Tensor:
        """Return the indices of the tiles that can be drawn."""
        images = self.images
        if self.space.warp:
            return images.unmasked.nonzero()[:, 0]
        # The visual hull can stick out of a silhouette by a tile and one of its own voxels.
        hull_voxel_size = mean_side(self.space.low, self.space.high) / HULL_RESOLUTION
        margin = math.ceil(1 + hull_voxel_size / images.pixel_size_at(np.zeros(3)) / TILE)
        sampled = images.foreground.to("cpu", copy=True)
        stride = KEYED_BACKGROUND_STRIDE if images.key_colour else BACKGROUND_STRIDE
        for tiles in map(Tensor.numpy, images.by_view(sampled)):
            for along_axis in (tiles, tiles.T) * margin:
                before = along_axis.copy("K")
                along_axis[1:] |= before[:-1]
                along_axis[:-1] |= before[1:]
            tiles[::stride, ::stride] = True
        return (sampled.to(images.unmasked.device) & images.unmasked).nonzero()[:, 0]

    def _merge_errors(self) -> None:
        """Update the error map from the prefetched rays that were used, and drop the rest."""
        if (prefetch := self.prefetch) and prefetch.used:
            used_tiles, batch = prefetch.tile_indices[: prefetch.used], prefetch.batch
            _update_tiles(
                used_tiles, prefetch.errors, batch.rays.packed, batch.hit_depths, self.errors, self.morton_codes
            )
            self.rays_since_sort += prefetch.used
        self.prefetch = None

    def _select_tiles(self, indices: Tensor) -> None:
        tensors = self.tiles, self.errors, self.unsorted_indices, self.morton_codes
        self.tiles, self.errors, self.unsorted_indices, self.morton_codes = (
            t.index_select(0, indices) for t in tensors
        )

    def _sort_tiles(self) -> None:
        """Sort the tiles along the Morton curve, if that is due. The interval doubles, since surfaces settle."""
        if self.rays_since_sort > max(self.sort_interval, len(self.tiles) // 2):
            self._select_tiles(self.morton_codes.argsort(stable=True))
            self.rays_since_sort, self.sort_interval = 0, 2 * self.rays_since_sort

    def _start_sweep(self, batch_size: int) -> None:
        """Fix the sweep's length and the tiles' probabilities. Until the first sort, a sweep is a single batch."""
        length = batch_size**2 // SWEEP_SCALE if self.coherent and batch_size % RAYS_PER_CLUSTER == 0 else 0
        if length > 1:
            self._sort_tiles()
        self.sweep_length, self.sweep_position = length if length > 1 and self.sort_interval else 1, 0
        # The added term keeps a tile with no error from never being drawn again.
        self.relative_prob = (self.errors + (0.05 * self.errors.mean() + 1e-12)).sqrt_()
        self.relative_prob /= self.relative_prob.mean()
        self.cdf = self.relative_prob.cumsum(0, dtype=torch.float64)

    def _prefetch(self, batch_size: int, generator: torch.Generator) -> Prefetch:
        if self.sweep_position >= self.sweep_length or batch_size != self.batch_size:
            self._start_sweep(batch_size)
        self.batch_size, device = batch_size, self.tiles.device
        tile_indices = self._draw_tiles(max(PREFETCHED_RAYS // batch_size, 1), generator)
        pixels = tile_indices.new_empty(3, len(tile_indices))
        uniform = torch.rand(len(tile_indices), device=device, generator=generator)
        _pick_pixels(self.tiles, tile_indices, uniform, self.image_sizes, pixels)
        weights = self.relative_prob.index_select(0, tile_indices).rsqrt_()
        # A warped space reaches to infinity, so every ray of an opaque image must end in it: its alpha of 1 is true.
        has_alpha = self.images.has_alpha or self.space.warp is not None
        batch = _batch_from_pixels(self.images, self.space, pixels, weights, has_alpha)
        return Prefetch(batch, tile_indices, torch.empty_like(weights))

    def _draw_tiles(self, batches: int, generator: torch.Generator) -> Tensor:
        """Draw the tiles of the sweep's next batches, by stratified sampling of the CDF: each ray has one stratum."""
        device, cluster_size = self.tiles.device, RAYS_PER_CLUSTER if self.sweep_length > 1 else 1
        part_starts = (
            torch.arange(self.batch_size // cluster_size, dtype=torch.float64, device=device) * self.sweep_length
        )
        positions = torch.arange(self.sweep_position, self.sweep_position + batches, device=device) % self.sweep_length
        clusters = part_starts + positions[:, None]
        strata = clusters[..., None] * cluster_size + torch.arange(cluster_size, device=device)
        strata += torch.rand(strata.shape, device=device, generator=generator)
        strata *= self.cdf[-1] / (self.batch_size * self.sweep_length)
        self.sweep_position += batches
        return torch.searchsorted(self.cdf, strata.flatten(), out_int32=True).clamp_(max=len(self.cdf) - 1)


def _batch_from_pixels(
    images: TrainingImages, space: SceneSpace, pixels: Tensor, weights: Tensor, has_alpha: bool
) -> Batch:
    """`pixels` is [3, rays]: the view, column and row of each ray."""
    views, columns, rows = pixels
    rays = space.pixel_rays(images.camera_table, views, columns, rows)
    targets = images.targets(views, columns, rows, space.background)
    return Batch(rays, views, targets, weights, torch.zeros_like(weights), space.background, has_alpha)


@qd.kernel(fastcache=True)
def _pick_pixels(tiles: Ints2, tile_indices: Ints, uniform: Floats, image_sizes: Ints2, pixels: Ints2) -> None:
    """Write the view, column and row of one random pixel in each drawn tile."""
    qd.loop_config(block_dim=512)
    for ray in range(tile_indices.shape[0]):
        tile, pixel = tile_indices[ray], qd.min(int(uniform[ray] * TILE * TILE), TILE * TILE - 1)
        view = tiles[tile, 0]
        pixels[0, ray] = view
        pixels[1, ray] = qd.min(tiles[tile, 2] * TILE + (pixel & TILE - 1), image_sizes[view, 0] - 1)
        pixels[2, ray] = qd.min(tiles[tile, 1] * TILE + pixel // TILE, image_sizes[view, 1] - 1)


@qd.kernel(fastcache=True)
def _update_tiles(
    tile_indices: Ints, errors: Floats, rays: Floats2, hit_depths: Floats, tile_errors: Floats, morton_codes: Ints
) -> None:
    """Update each tile's moving average of the error, and its Morton code. Two rays may race, and either will do."""
    qd.loop_config(block_dim=512)
    for ray in range(tile_indices.shape[0]):
        tile, t = tile_indices[ray], hit_depths[ray]
        tile_errors[tile] = (1 - TILE_ERROR_RATE) * tile_errors[tile] + TILE_ERROR_RATE * qd.min(errors[ray], 1.0)
        if t > 0:
            x, y, z = rays[ray, 0] + t * rays[ray, 3], rays[ray, 1] + t * rays[ray, 4], rays[ray, 2] + t * rays[ray, 5]
            morton_codes[tile] = morton_code(x, y, z)

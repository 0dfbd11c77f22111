"""What the two devices' rasterisers share: the projection before blending, the update after it, and their buffers.

`torch_rasteriser.py` has the same model in plain torch, and is the easier one to read first.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ...core.projection import SIZE
from ...core.rays import RenderOutput
from ...runtime.simd import LANES
from .photometric_loss import LossConfig
from .screen_space import SPAN_COLUMNS, projection_kernel
from .tables import SplatTables, for_kernel
from .update import UpdateConfig, update_kernel

NOISE_SLICES = 1 << 16


@dataclass(frozen=True)
class TrainingView:
    camera: Tensor  # from `splat_camera`, on the host
    pixels: Tensor  # [blocks, 16] int32: the view's part of `TrainingImages.pixels`, whose tiles are called blocks here
    unmasked: Tensor  # [blocks] bool
    in_ray_order: bool = False  # blend in each pixel's own order of depth: see `cpu_ray_order.py`
    hidden: Tensor | None = None  # [packets, 1, 16] bool: the Gaussians that this step leaves out


@dataclass(frozen=True)
class TileGrid:
    """The tiles over an image. They begin `shift_x` and `shift_y` pixels before it, which are multiples of 4."""

    width: int
    height: int
    shift_x: int
    shift_y: int
    across: int
    down: int


class Rasteriser(ABC):
    """A rasteriser belongs to one set of tables. Its buffers have a row for each of their Gaussians."""

    tile_side: int
    is_gpu: bool

    def __init__(self, tables: SplatTables) -> None:
        self.tables, packets = tables, len(tables.shapes)
        self.splats = tables.shapes.new_empty(packets * LANES, LANES)
        self.spans = tables.shapes.new_empty(packets, SPAN_COLUMNS, LANES)
        # `backward` adds to the rows of `splat_grads`, and flags their packets. The update clears both.
        self.splat_grads = tables.shapes.new_zeros(len(tables.moments) * LANES, LANES)
        self.has_grads = tables.shapes.new_zeros(packets, dtype=torch.int32)

    def render(self, camera: Tensor) -> RenderOutput:
        """Render from a `splat_camera`. The depth is the median, at which a ray passes half opacity."""
        grid = self.project(camera)
        image = self.splats.new_empty(grid.height, grid.width, 5)
        self.blend(grid, image.view(-1))
        return RenderOutput(image[..., :3], image[..., 3], image[..., 4])

    @abstractmethod
    def blend(self, grid: TileGrid, image: Tensor) -> None:
        """Blend the projected splats into a flat image, with each pixel's red, green, blue, opacity and depth."""

    @abstractmethod
    def backward(self, view: TrainingView, shift: tuple[int, int], config: LossConfig) -> Tensor:
        """Render a view, and add the loss's gradients to `splat_grads`. Returns samples [blocks, SAMPLE_COLUMNS]."""

    def update(self, camera: Tensor, config: UpdateConfig) -> None:
        """Take Adam's step with the gradients that `backward` has found for this camera, and clear them."""
        tables, is_gpu = self.tables, self.is_gpu
        arrays = tables.shapes, tables.colours, tables.moments, self.splats, self.splat_grads
        on_device = camera.to(self.splats.device, non_blocking=True)
        update_kernel(is_gpu)(is_gpu, *(for_kernel(each, is_gpu) for each in arrays), self.has_grads, on_device, config)
        self.has_grads.zero_()

    def random_fraction(self, fraction: float, random: np.random.Generator) -> Tensor:
        """Choose each Gaussian with this chance, for `TrainingView.hidden`."""
        count = len(self.splats)
        start = int(random.integers(len(self._noise) - count))
        return (self._noise[start : start + count] < fraction).view(-1, 1, LANES)

    @cached_property
    def _noise(self) -> Tensor:
        """New random numbers for each step would take a tenth of its time, so steps take slices of these."""
        device = self.splats.device
        return torch.rand(len(self.splats) + NOISE_SLICES, device=device, generator=torch.Generator(device))

    def project(self, camera: Tensor, shift: tuple[int, int] = (0, 0), hidden: Tensor | None = None) -> TileGrid:
        """Fill `splats` and `spans` for a camera."""
        (width, height), side, is_gpu = map(int, camera[0, SIZE : SIZE + 2].tolist()), self.tile_side, self.is_gpu
        shapes, colours, splats, spans = (
            for_kernel(table, is_gpu) for table in (self.tables.shapes, self.tables.colours, self.splats, self.spans)
        )
        on_device = camera.to(shapes.device, non_blocking=True)  # a blocking copy would wait for the device
        projection_kernel(is_gpu)(is_gpu, shapes, colours, on_device, side, *shift, splats, spans)
        if hidden is not None:
            self.spans.mul_(~hidden)
        return TileGrid(width, height, *shift, -(-(width + shift[0]) // side), -(-(height + shift[1]) // side))

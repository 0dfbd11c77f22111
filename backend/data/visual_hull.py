"""The visual hull: where the subject can be, given the cameras and the images' alpha."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import quadrants as qd
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ...datasets.cameras import Array, focus_point, scale_of
from ...datasets.errors import UserError
from ..core.rays import CENTRE, FOCAL, ORTHOGRAPHIC, SIZE, distort
from ..runtime.kernels import Floats, Floats2, Ints3
from .training_images import TILE, TrainingImages

SEARCH_CELLS, FINAL_CELLS = 32, 80  # along the side of a cube of the box's volume
DOUBTED_VIEWS = 0.1  # the share in which part of a subject may pass for its backdrop


@dataclass(frozen=True)
class VoxelMask:
    occupied: Tensor  # [x, y, z] bool
    low: Array  # the corner of the first cell
    cell: float

    @classmethod
    def filling(cls, low: Array, high: Array, cell: float, device: torch.device) -> Self:
        """Every cell of a box."""
        shape = np.ceil((high - low) / cell).astype(int).tolist()
        return cls(torch.ones(shape, dtype=torch.bool, device=device), low, cell)

    @property
    def high(self) -> Array:
        return self.low + self.cell * np.array(self.occupied.shape)

    def trimmed(self) -> Self:
        used = [self.occupied.any(others).nonzero() for others in ((1, 2), (0, 2), (0, 1))]
        spans = [slice(int(cells[0]), int(cells[-1]) + 1) for cells in used]
        low = self.low + self.cell * np.array([span.start for span in spans])
        return replace(self, occupied=self.occupied[tuple(spans)], low=low)

    def coarsened(self, cell: float) -> Self:
        """Larger cells over the same space, with nothing lost."""
        occupied, ratio = self.occupied, cell / self.cell
        for axis, size in enumerate(occupied.shape):
            shape = [math.ceil(size / ratio) if other == axis else count for other, count in enumerate(occupied.shape)]
            into = ((torch.arange(size, device=occupied.device) + 0.5) / ratio).long()
            occupied = torch.zeros(shape, device=occupied.device).index_add_(axis, into, occupied.float()) > 0
        return replace(self, occupied=occupied, cell=cell)

    def transformed(self, similarity: Array) -> Self:
        """For a similarity with no rotation."""
        return replace(
            self, low=similarity[:3, :3] @ self.low + similarity[:3, 3], cell=self.cell * scale_of(similarity)
        )


def cube_side(low: ArrayLike, high: ArrayLike) -> float:
    """Of a cube with the box's volume."""
    return float(np.cbrt(np.prod(np.subtract(high, low))))


def carve_hull(views: TrainingImages, cube: tuple[Array, float] | None = None) -> VoxelMask:
    """Search a cube, by default all the space among the cameras, closing in until the subject's box stops shrinking."""
    focus = focus_point(views.cameras)
    focus, reach = cube or (focus, max(float(np.linalg.norm(camera.position - focus)) for camera in views.cameras))
    sums = torch.nn.functional.pad(
        views.covered.cumsum(1, dtype=torch.int32).cumsum(2, dtype=torch.int32), (1, 0, 1, 0)
    )
    low, high = focus - reach, focus + reach
    for cells in (SEARCH_CELLS, FINAL_CELLS):
        for _ in range(8):
            hull = _carve_box(views, sums, low, high, cells)
            shrinkage = np.prod(hull.high - hull.low) / np.prod(high - low)
            low, high = hull.low, hull.high
            if shrinkage > (0.5 if cells == SEARCH_CELLS else 0.25):
                break
    return hull


def _carve_box(views: TrainingImages, sums: Tensor, low: Array, high: Array, cells: int) -> VoxelMask:
    cell = cube_side(low, high) / cells
    witnesses = sums.new_empty(np.ceil((high - low) / cell - 1e-6).astype(int).tolist())
    corner = views.table.new_tensor(low)
    _count_witnesses(
        views.table, sums, corner, cell, int(DOUBTED_VIEWS * len(views.cameras)) if views.backdrop else 0, witnesses
    )
    # Space that few cameras see is never carved and would fill with fog.
    occupied = 2 * witnesses >= len(views.cameras)
    if not occupied.any():
        raise UserError(
            "The training images' outlines agree on no solid object. Check that each transform_matrix is "
            "camera-to-world with OpenGL axes, and belongs to its image."
        )
    return VoxelMask(occupied, low, cell).trimmed()


@qd.kernel(fastcache=True)
def _count_witnesses(table: Floats2, sums: Ints3, low: Floats, cell: float, doubted: int, witnesses: Ints3) -> None:
    """How many cameras have each cell in frame, or 0 if more than `doubted` see only background over all of it."""
    qd.loop_config(block_dim=256)
    for i, j, k in witnesses:
        count, against = 0, 0
        for view in range(table.shape[0]):
            x = low[0] + (i + 0.5) * cell - table[view, 3]
            y = low[1] + (j + 0.5) * cell - table[view, 7]
            z = low[2] + (k + 0.5) * cell - table[view, 11]
            depth = -(table[view, 2] * x + table[view, 6] * y + table[view, 10] * z)
            if depth > cell:
                zoom = qd.select(table[view, ORTHOGRAPHIC] > 0, 1.0, 1 / depth)
                right = (table[view, 0] * x + table[view, 4] * y + table[view, 8] * z) * zoom
                down = -(table[view, 1] * x + table[view, 5] * y + table[view, 9] * z) * zoom
                u, v = distort(table, view, right, down)
                folded = u * right + v * down < 0.5 * (right * right + down * down)  # far outside the lens model
                u = u * table[view, FOCAL] + table[view, CENTRE]
                v = v * table[view, FOCAL + 1] + table[view, CENTRE + 1]
                radius = 0.87 * cell * zoom * qd.max(table[view, FOCAL], table[view, FOCAL + 1])
                width, height = table[view, SIZE], table[view, SIZE + 1]
                if not folded and -radius < u < width + radius and -radius < v < height + radius:
                    count += 1
                    if radius <= u < width - radius and radius <= v < height - radius:
                        left, top = int((u - radius) / TILE), int((v - radius) / TILE)
                        end = qd.min(int((u + radius) / TILE) + 1, sums.shape[2] - 1)
                        foot = qd.min(int((v + radius) / TILE) + 1, sums.shape[1] - 1)
                        if (
                            sums[view, foot, end] + sums[view, top, left]
                            == sums[view, top, end] + sums[view, foot, left]
                        ):
                            against += 1
                            if against > doubted:
                                count = 0
                                break
        witnesses[i, j, k] = count

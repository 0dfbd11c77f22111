"""A layout with its tables, and their values between the vertices."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import quadrants as qd
import torch
from torch import Tensor

from ...core.contraction import contract, face_beyond
from ...runtime.kernels import Floats, Floats2, Ints, Ints2
from .bitsets import BRICK, SIDE
from .occupancy import (
    Index,
    Layout,
    block_of,
    clamped_cell,
    corner_rows,
    corner_shares,
    has_bit,
    is_occupied,
    place_in_brick,
)
from .simd import LAST, WIDTH, Rows, at_corners, blend_rows, with_last

EMPTY_LOG_DENSITY = -4.0


@dataclass(frozen=True)
class Volume:
    layout: Layout
    log_density: Tensor  # [rows]
    density_moments: Tensor  # [rows]
    usage: Tensor  # [rows]: the weight of the training samples that were nearest to each vertex, lately
    features: Tensor  # [rows, WIDTH], or one row if the volume is only a guide

    @classmethod
    def empty(cls, layout: Layout, with_features: bool = True) -> Self:
        log_density = torch.full((layout.rows,), EMPTY_LOG_DENSITY, device=layout.bricks.device)
        features = log_density.new_zeros(layout.rows if with_features else 1, WIDTH)
        return cls(layout, log_density, torch.zeros_like(log_density), torch.zeros_like(log_density), features)

    def resampled(self, layout: Layout) -> Self:
        """The same field on another layout."""
        new = self.empty(layout)
        if len(layout.owners):
            _resample(
                *(self.layout.index, self.log_density, self.density_moments, self.usage, self.features),
                *(layout.index, new.log_density, new.density_moments, new.usage, new.features),
                *(layout.owners.int(), layout.used_vertices().view(torch.int32)),
            )
        return new

    def is_finite(self) -> bool:
        return bool((self.log_density.sum() + self.features.sum()).isfinite())

    def density(self, points: Tensor) -> Tensor:
        density = points.new_empty(len(points))
        if len(points):
            _density(self.layout.index, self.log_density, points.contiguous(), density)
        return density


def refined(layout: Layout, cell: float) -> Layout:
    """Smaller cells over the occupied space, which must not be empty."""
    filled = layout.cells != 0
    used = [filled.any(others).nonzero() for others in ((1, 2), (0, 2), (0, 1))]
    first, last = (np.array([int(blocks[end]) for blocks in used]) for end in (0, -1))
    ratio = cell / layout.cell
    cells = layout.cells.new_empty((np.ceil((last + 1 - first) * SIDE / ratio).astype(int) // SIDE + 1).tolist())
    _refine(layout.index, *(first * SIDE).tolist(), ratio, *cells.shape[1:], cells.view(-1, 1).view(torch.int32))
    return Layout(cells, layout.low + first * SIDE * layout.cell, cell, layout.contracted)


@qd.func
def _locate(index: Index, x: float, y: float, z: float) -> tuple:
    """For a point in the grid's space: its corners' rows and shares, and whether its cell is occupied."""
    x, y, z = (x - index.low_x) / index.cell, (y - index.low_y) / index.cell, (z - index.low_z) / index.cell
    i, j, k = clamped_cell(index, x, y, z)
    u, v, w = qd.math.clamp(x - i, 0.0, 1.0), qd.math.clamp(y - j, 0.0, 1.0), qd.math.clamp(z - k, 0.0, 1.0)
    within = qd.min(x, y, z) >= 0 and qd.max(x - i, y - j, z - k) <= 1
    block, place = block_of(index, i, j, k), place_in_brick(i, j, k)
    occupied = qd.select(within, is_occupied(index, block, place), 0)
    return corner_rows(index, block, place), corner_shares(u, v, w), occupied


@qd.kernel(fastcache=True)
def _density(index: Index, log_density: Floats, points: Floats2, density: Floats) -> None:
    qd.loop_config(block_dim=256)
    for point in range(points.shape[0]):
        x, y, z, shrink = points[point, 0], points[point, 1], points[point, 2], 1.0
        if index.contracted:
            normal_x, normal_y, normal_z = face_beyond(x, y, z)
            x, y, z, shrink = contract(x, y, z, normal_x, normal_y, normal_z)
        rows, shares, occupied = _locate(index, x, y, z)
        density[point] = 0.0
        if occupied:
            density[point] = shrink * qd.exp(qd.min(shares.dot(at_corners(log_density, rows)), 20.0))


@qd.kernel(fastcache=True)
def _refine(old: Index, x0: int, y0: int, z0: int, ratio: float, down: int, deep: int, halves: Ints2) -> None:
    """Occupy each cell whose centre lies in an old one. They start at old cell (x0, y0, z0), `ratio` times as large."""
    qd.loop_config(block_dim=256)
    for block in range(halves.shape[0]):
        x = x0 + (block // (down * deep) * SIDE + 0.5) * ratio
        y = y0 + (block // deep % down * SIDE + 0.5) * ratio
        z = z0 + (block % deep * SIDE + 0.5) * ratio
        i, j, k = clamped_cell(old, x, y, z)
        near = old.gaps[block_of(old, i, j, k)] <= 1
        for half in range(2):
            word = 0
            for bit in range(qd.select(near, 32, 0)):
                u, v, w = x + (2 * half + (bit >> 4)) * ratio, y + (bit >> 2 & 3) * ratio, z + (bit & 3) * ratio
                i, j, k = clamped_cell(old, u, v, w)
                if qd.max(u - i, v - j, w - k) < 1:
                    word |= is_occupied(old, block_of(old, i, j, k), place_in_brick(i, j, k)) << bit
            halves[block, half] = word


@qd.kernel(fastcache=True)
def _resample(
    old: Index,
    old_density: Floats,
    old_moments: Floats,
    old_usage: Floats,
    old_features: Rows,
    new: Index,
    log_density: Floats,
    moments: Floats,
    usage: Floats,
    features: Rows,
    owners: Ints,
    used: Ints,
) -> None:
    qd.loop_config(block_dim=256)
    for row in range(BRICK, log_density.shape[0]):
        if has_bit(used, row):
            block = owners[(row >> 6) - 1]
            x = new.low_x + (block // (new.blocks_y * new.blocks_z) * SIDE + (row >> 4 & 3)) * new.cell
            y = new.low_y + (block // new.blocks_z % new.blocks_y * SIDE + (row >> 2 & 3)) * new.cell
            z = new.low_z + (block % new.blocks_z * SIDE + (row & 3)) * new.cell
            # A vertex just below the old grid takes the value at its edge.
            rows, shares, _ = _locate(old, qd.max(x, old.low_x), qd.max(y, old.low_y), qd.max(z, old.low_z))
            # A smaller cell collects less gradient, and its vertices should be free to move apart.
            shrink = (new.cell / old.cell) ** 2 / 4
            log_density[row] = shares.dot(at_corners(old_density, rows))
            moments[row] = shares.dot(at_corners(old_moments, rows)) * shrink
            usage[row] = shares.dot(at_corners(old_usage, rows)) * shrink
            blend = blend_rows(old_features, rows, shares)
            features[row] = with_last(blend, blend[LAST] * shrink)

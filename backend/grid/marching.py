"""The forward kernel: march rays through the grid and composite its features."""

from dataclasses import dataclass
from typing import Any, Self

import quadrants as qd
import torch

from ..kernel_types import Floats, Floats2, Floats3, Ints, Ints3, Static, vectors
from .bricks import SIDE, Index, block_of, clamped_cell, corner_row, corner_share, is_occupied, row_of

# A row is one cache line: 15 features, and a last lane that holds their second moment in a table, or opacity on a ray.
WIDTH = 16
Row: Any = qd.types.vector(WIDTH, qd.f32)
Rows: Any = vectors(WIDTH)

MAX_LOG_THICKNESS = 3.0
# Columns of a recorded sample. TRANSMITTANCE is what is left behind it, and U, V, W is its place in its cell.
T, WEIGHT, TRANSMITTANCE, THICKNESS, U, V, W = range(7)


@dataclass(frozen=True)
class Stride:
    """How finely rays are marched, and what they may ignore."""

    step: float  # in cells
    min_weight: float
    min_transmittance: float
    log_density_shift: float = 0.0


@dataclass(frozen=True)
class Tape:
    """The samples that counted on each ray, kept for the backward pass. A ray ends when its tape is full."""

    counts: Ints  # [rays]
    samples: Floats3  # [rays, length, 8]
    rows: Ints3  # [rays, length, 8]: the corners' rows
    features: Rows  # [rays * length, WIDTH]

    @classmethod
    def empty(cls, rays: int, length: int, device: torch.device) -> Self:
        return cls(
            torch.empty(rays, dtype=torch.int32, device=device),
            torch.empty(rays, length, 8, device=device),
            torch.empty(rays, length, 8, dtype=torch.int32, device=device),
            torch.empty(rays * length, WIDTH, device=device),
        )


@qd.func
def _inverse(direction: float) -> float:
    return 1 / qd.select(abs(direction) < 1e-9, 1e-9, direction)


@qd.func
def _slab(origin: float, inverse: float, blocks: int) -> tuple:
    first, second = -origin * inverse, (blocks * SIDE - 1 - origin) * inverse
    return qd.min(first, second), qd.max(first, second)


@qd.func
def _gap_exit(cell: int, gap: int, position: float, inverse: float) -> float:
    """The distance along one axis to the face of the empty cube of blocks around `cell`."""
    face = (cell >> 2) + qd.select(inverse > 0, gap, 1 - gap)
    return (face * SIDE - position) * inverse


@qd.func
def _harmonics(x: float, y: float, z: float) -> Row:
    """The real spherical harmonics up to degree 3, scaled to about unit range."""
    xx, yy, zz = x * x, y * y, z * z
    second = qd.Vector([2 * x * y, 2 * y * z, 2 * z * x, xx - yy, 1.5 * zz - 0.5])
    third = qd.Vector([x * (xx - 3 * yy), y * (3 * xx - yy), 5.2 * x * y * z, 2.6 * z * (xx - yy)])
    polar = qd.Vector([x * (3.6 * zz - 0.72), y * (3.6 * zz - 0.72), z * (2.5 * zz - 1.5)])
    return Row(1.0, x, y, z, second, third, polar)


@qd.kernel
def march(
    index: Index,
    log_density: Floats,
    features: Rows,
    stride: Stride,
    rays: Floats2,
    offsets: Floats,
    composite: Rows,
    depth: Floats,
    tape: Tape,
    shades: Static,
    records: Static,
) -> None:
    """Sample each ray at (n + its offset) steps from where it enters the grid.

    `composite` gets two rows a ray: the weighted sum of features with opacity last, then the direction's harmonics.
    `depth` gets the weighted sum of t. Without `shades` no features are read; without `records` the tape is unused.
    """
    qd.loop_config(block_dim=64)
    for ray in range(rays.shape[0]):
        # From here on, lengths are in cells.
        length = qd.sqrt(qd.max(rays[ray, 3] ** 2 + rays[ray, 4] ** 2 + rays[ray, 5] ** 2, 1e-30))
        dx, dy, dz = rays[ray, 3] / length, rays[ray, 4] / length, rays[ray, 5] / length
        ox = (rays[ray, 0] - index.low_x) / index.cell
        oy = (rays[ray, 1] - index.low_y) / index.cell
        oz = (rays[ray, 2] - index.low_z) / index.cell
        inverse_x, inverse_y, inverse_z = _inverse(dx), _inverse(dy), _inverse(dz)
        enter_x, leave_x = _slab(ox, inverse_x, index.blocks_x)
        enter_y, leave_y = _slab(oy, inverse_y, index.blocks_y)
        enter_z, leave_z = _slab(oz, inverse_z, index.blocks_z)
        t_per_cell = index.cell / length
        start = qd.max(enter_x, enter_y, enter_z, rays[ray, 6] / t_per_cell) + offsets[ray] * stride.step
        end = qd.min(leave_x, leave_y, leave_z, rays[ray, 7] / t_per_cell)
        longest = (index.blocks_x + index.blocks_y + index.blocks_z) * SIDE
        steps = int(qd.ceil(qd.math.clamp(end - start, 0.0, longest) / stride.step))
        ox, oy, oz = ox + start * dx, oy + start * dy, oz + start * dz

        log_step = qd.log(stride.step * index.cell) + stride.log_density_shift
        log_min_weight = qd.log(qd.max(stride.min_weight, 1e-30))
        total = qd.Vector.zero(qd.f32, WIDTH)
        opacity_lane = qd.Vector.unit(WIDTH, WIDTH - 1, qd.f32)
        transmittance, weighted_depth, count, n = 1.0, 0.0, 0, 0
        while n < steps:
            distance = n * stride.step
            n += 1
            x, y, z = ox + distance * dx, oy + distance * dy, oz + distance * dz
            i, j, k = clamped_cell(index, x, y, z)
            gap = int(index.gaps[block_of(index, i, j, k)])
            if gap > 0:
                clear = qd.min(_gap_exit(i, gap, x, inverse_x), _gap_exit(j, gap, y, inverse_y))
                n += qd.max(int(qd.min(clear, _gap_exit(k, gap, z, inverse_z)) / stride.step), 0)
            elif is_occupied(index, row_of(index, i, j, k)):
                u, v, w = x - i, y - j, z - k
                rows = qd.Vector([corner_row(index, i, j, k, corner) for corner in qd.static(range(8))])
                log_thickness = log_step
                for corner in qd.static(range(8)):
                    log_thickness += corner_share(u, v, w, corner) * log_density[rows[corner]]
                if log_thickness > log_min_weight:  # weight < thickness, so most samples need no exp
                    thickness = qd.exp(qd.min(log_thickness, MAX_LOG_THICKNESS))
                    weight = transmittance * (1 - qd.exp(-thickness))
                    if weight >= stride.min_weight:
                        t = (start + distance) * t_per_cell
                        transmittance -= weight
                        weighted_depth += weight * t
                        if qd.static(shades):
                            sample = qd.Vector.zero(qd.f32, WIDTH)
                            for corner in qd.static(range(8)):
                                sample = sample + corner_share(u, v, w, corner) * features[rows[corner]]
                            sample = sample * (1 - opacity_lane) + opacity_lane
                            total = total + weight * sample
                            if qd.static(records):
                                tape.features[ray * tape.samples.shape[1] + count] = sample
                                for corner in qd.static(range(8)):
                                    tape.rows[ray, count, corner] = rows[corner]
                        if qd.static(records):
                            values = qd.Vector([t, weight, transmittance, thickness, u, v, w])
                            for column in qd.static(range(7)):
                                tape.samples[ray, count, column] = values[column]
                            count += 1
                            if count == tape.samples.shape[1]:
                                break
                        if transmittance < stride.min_transmittance:
                            break
        depth[ray] = weighted_depth
        if qd.static(records):
            tape.counts[ray] = count
        if qd.static(shades):
            composite[2 * ray] = total
            composite[2 * ray + 1] = _harmonics(dx, dy, dz)

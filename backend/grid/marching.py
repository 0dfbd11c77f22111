"""The forward kernel: march rays through the grid and composite its features."""

from dataclasses import dataclass
from typing import Any, Self

import quadrants as qd
import torch

from ..kernel_types import Floats, Floats2, Ints, Static, vectors
from .bricks import SIDE, Index, block_of, clamped_cell, corner_row, corner_share, is_occupied, row_of

# A row is one cache line: 15 features, and a last lane that holds their second moment in a table, or opacity on a ray.
WIDTH = 16
Row: Any = qd.types.vector(WIDTH, qd.f32)
Rows: Any = vectors(WIDTH)
Corners: Any = qd.types.vector(8, qd.i32)
SampleTable: Any = vectors(8)
CornerTable: Any = vectors(8, qd.i32)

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

    length: int  # samples a ray
    counts: Ints  # [rays]
    samples: SampleTable  # [rays * length, 8]
    rows: CornerTable  # [rays * length, 8]: the corners' rows
    features: Rows  # [rays * length, WIDTH]

    @classmethod
    def empty(cls, rays: int, length: int, device: torch.device) -> Self:
        return cls(
            length,
            torch.empty(rays, dtype=torch.int32, device=device),
            torch.empty(rays * length, 8, device=device),
            torch.empty(rays * length, 8, dtype=torch.int32, device=device),
            torch.empty(rays * length, WIDTH, device=device),
        )


@qd.func
def _features_at(features: Rows, rows: Corners, u: float, v: float, w: float) -> Row:
    """With a last lane of 1, which composites to opacity."""
    blend, last_lane = qd.Vector.zero(qd.f32, WIDTH), qd.Vector.unit(WIDTH, WIDTH - 1, qd.f32)
    for corner in qd.static(range(8)):
        blend = blend + corner_share(u, v, w, corner) * features[rows[corner]]
    return blend * (1 - last_lane) + last_lane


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
                        if qd.static(records):
                            slot = ray * tape.length + count
                            tape.samples[slot] = qd.Vector([t, weight, transmittance, thickness, u, v, w, 0.0])
                            if qd.static(shades):
                                tape.rows[slot] = rows
                            count += 1
                            if count == tape.length:
                                break
                        else:
                            total = total + weight * _features_at(features, rows, u, v, w)
                        if transmittance < stride.min_transmittance:
                            break
        depth[ray] = weighted_depth
        if qd.static(records):
            tape.counts[ray] = count
        if qd.static(records and shades):
            # Training rays are scattered, so these reads miss the cache. In a loop of their own the misses overlap.
            for slot in range(ray * tape.length, ray * tape.length + count):
                sample = tape.samples[slot]
                blend = _features_at(features, tape.rows[slot], sample[U], sample[V], sample[W])
                tape.features[slot] = blend
                total = total + sample[WEIGHT] * blend
        if qd.static(shades):
            composite[2 * ray] = total
            composite[2 * ray + 1] = _harmonics(rays[ray, 8], rays[ray, 9], rays[ray, 10])

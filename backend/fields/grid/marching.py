"""Marching one ray through the grid. Only a CPU's pictures do not go through `march`: see `lockstep.py`."""

from dataclasses import dataclass
from typing import Any, Self

import quadrants as qd
import torch
from torch import Tensor

from ...core.contraction import FARTHEST, MOST_PIECES, NUDGE, contract, face_beyond, region_exit
from ...core.rays import Rays
from ...runtime.kernels import Floats, Ints, Static, vectors
from .bitsets import SIDE
from .occupancy import Corners, Index, block_of, clamped_cell, corner_rows, corner_shares, is_occupied, place_in_brick
from .simd import WIDTH, Row, Rows, at_corners, blend_rows, lane_sum, quick_exp, with_last
from .voxel_grid import Volume

Eights: Any = vectors(8)

RAY_WIDTH = 11  # as `Rays` packs them
MAX_THICKNESS = 20.0
FADE = 16  # a picture's samples fade in over this part of the least weight
# Columns of a recorded sample. TRANSMITTANCE is what is left behind it, and PATH is the way to it within the grid.
T, PATH, WEIGHT, TRANSMITTANCE, THICKNESS, LOG_DENSITY, NEAREST = range(7)


@dataclass(frozen=True)
class Stride:
    """How finely rays are marched, and what they may ignore."""

    step: float  # in cells
    min_weight: float
    min_transmittance: float
    density_scale: float = 1.0


@dataclass(frozen=True)
class Tape:
    """The samples that counted on a ray, on one track for each ray in flight. A ray ends when its track is full."""

    length: int  # samples a track
    counts: Ints  # [tracks]
    samples: Floats  # [tracks * length * 8]
    shares: Eights  # [tracks * length, 8]: the corners' trilinear weights
    rows: Ints  # [tracks * length * 8]: the corners' rows
    features: Rows  # [tracks * length, WIDTH]

    @classmethod
    def empty(cls, tracks: int, length: int, device: torch.device, shades: bool = True) -> Self:
        slots = tracks * length if shades else 1
        return cls(
            length,
            torch.empty(tracks, dtype=torch.int32, device=device),
            torch.empty(tracks * length * 8, device=device),
            torch.empty(slots, 8, device=device),
            torch.empty(slots * 8, dtype=torch.int32, device=device),
            torch.empty(slots, WIDTH, device=device),
        )


@qd.func
def recorded_rows(tape: Tape, slot: int) -> Corners:
    return qd.Vector([tape.rows[8 * slot + corner] for corner in qd.static(range(8))])


@qd.func
def harmonics_of(rays: Floats, ray: int) -> Row:
    """The real spherical harmonics of a ray's view up to degree 3, scaled to about unit range."""
    x, y, z = rays[RAY_WIDTH * ray + 8], rays[RAY_WIDTH * ray + 9], rays[RAY_WIDTH * ray + 10]
    xx, yy, zz = x * x, y * y, z * z
    second = qd.Vector([2 * x * y, 2 * y * z, 2 * z * x, xx - yy, 1.5 * zz - 0.5])
    third = qd.Vector([x * (xx - 3 * yy), y * (3 * xx - yy), 5.2 * x * y * z, 2.6 * z * (xx - yy)])
    polar = qd.Vector([x * (3.6 * zz - 0.72), y * (3.6 * zz - 0.72), z * (2.5 * zz - 1.5)])
    return Row(1.0, x, y, z, second, third, polar)


@qd.func
def inverse_of(direction: float) -> float:
    return 1 / qd.select(abs(direction) < 1e-9, 1e-9, direction)


@qd.func
def _least(first: float, second: float) -> float:
    """One instruction, where `qd.min` takes three to pass over NaN."""
    return qd.select(first < second, first, second)


@qd.func
def _slab(origin: float, inverse: float, blocks: int) -> tuple:
    first, second = -origin * inverse, (blocks * SIDE - 1 - origin) * inverse
    return qd.min(first, second), qd.max(first, second)


@qd.func
def _gap_exit(cell: int, gap: int, position: float, inverse: float) -> float:
    """The steps along one axis to the face of the empty cube of blocks around `cell`."""
    face = (cell >> 2) + qd.select(inverse > 0, gap, 1 - gap)
    return (face * SIDE - position) * inverse


@qd.func
def _next_piece(contracted: int, rays: Floats, ray: int, near: float) -> tuple:
    """The straight piece of a ray that starts at t = `near`, in the grid's space: origin + s * direction.

    Returns those two, the range of s, the (a, b, c, d) of t = (a + b s) / (c + d s), and the t of the piece after it.
    """
    at = RAY_WIDTH * ray
    x, y, z, dx, dy, dz = rays[at], rays[at + 1], rays[at + 2], rays[at + 3], rays[at + 4], rays[at + 5]
    first, last, a, b, c, d, after = near, rays[at + 7], 0.0, 1.0, 1.0, 0.0, 3e38
    if contracted:
        x, y, z = x + near * dx, y + near * dy, z + near * dz
        normal_x, normal_y, normal_z = face_beyond(x, y, z)
        span = qd.min(region_exit(x, y, z, dx, dy, dz, normal_x, normal_y, normal_z), last - near)
        end_x, end_y, end_z, end = contract(x + span * dx, y + span * dy, z + span * dz, normal_x, normal_y, normal_z)
        if end * FARTHEST > 2:
            after = near + span + NUDGE / end * qd.rsqrt(qd.max(dx * dx + dy * dy + dz * dz, 1e-30))
        x, y, z, c = contract(x, y, z, normal_x, normal_y, normal_z)
        dx, dy, dz, first, last = end_x - x, end_y - y, end_z - z, 0.0, 1.0
        a, b, d = near * c, (near + span) * end - near * c, end - c
    return x, y, z, dx, dy, dz, first, last, a, b, c, d, after


@qd.func
def enter_piece(index: Index, rays: Floats, ray: int, near: float, offset: float, step: float) -> tuple:
    """That piece in cells, with sample n at origin + n * direction, `offset` steps from where it enters the grid.

    Returns those two, the number of samples, the (a, b, c, d) of t = (a + b n) / (c + d n), and the next piece's t.
    """
    ox, oy, oz, dx, dy, dz, first, last, a, b, c, d, after = _next_piece(index.contracted, rays, ray, near)
    length = qd.sqrt(qd.max(dx * dx + dy * dy + dz * dz, 1e-30))
    dx, dy, dz, s_per_cell = dx / length, dy / length, dz / length, index.cell / length
    ox, oy, oz = (ox - index.low_x) / index.cell, (oy - index.low_y) / index.cell, (oz - index.low_z) / index.cell
    enter_x, leave_x = _slab(ox, inverse_of(dx), index.blocks_x)
    enter_y, leave_y = _slab(oy, inverse_of(dy), index.blocks_y)
    enter_z, leave_z = _slab(oz, inverse_of(dz), index.blocks_z)
    start = qd.max(enter_x, enter_y, enter_z, first / s_per_cell) + offset * step
    end = qd.min(leave_x, leave_y, leave_z, last / s_per_cell)
    longest = (index.blocks_x + index.blocks_y + index.blocks_z) * SIDE
    steps = qd.ceil(qd.math.clamp(end - start, 0.0, longest) / step)
    s, ds = start * s_per_cell, step * s_per_cell
    ox, oy, oz = ox + start * dx, oy + start * dy, oz + start * dz
    return ox, oy, oz, dx * step, dy * step, dz * step, steps, a + b * s, b * ds, c + d * s, d * ds, after


@qd.func
def march(
    index: Index,
    log_density: Floats,
    features: Rows,
    stride: Stride,
    rays: Floats,
    ray: int,
    offset: float,
    tape: Tape,
    track: int,
    shades: Static,
    records: Static,
) -> tuple:
    """Returns the weighted sum of features with opacity last, the mean t, and the number of samples recorded.

    Without `shades` no features are read; without `records` the tape is unused.
    """
    step, min_weight, min_transmittance = stride.step, stride.min_weight, stride.min_transmittance
    fade = FADE / qd.max(min_weight, 1e-20)
    scale = step * index.cell * stride.density_scale
    faintest = qd.log(qd.max(min_weight, 1e-30) / scale)
    total, first_slot = qd.Vector.zero(qd.f32, WIDTH), track * tape.length
    transmittance, weighted_depth, path, count = 1.0, 0.0, 0.0, 0
    near, pieces = rays[RAY_WIDTH * ray + 6], MOST_PIECES
    while pieces > 0 and near < rays[RAY_WIDTH * ray + 7]:
        ox, oy, oz, dx, dy, dz, steps, a, b, c, d, after = enter_piece(index, rays, ray, near, offset, step)
        near, pieces, ahead = after, pieces - 1, 0.0
        inverse_x, inverse_y, inverse_z = inverse_of(dx), inverse_of(dy), inverse_of(dz)
        while ahead < steps:
            n = ahead
            x, y, z, ahead = ox + n * dx, oy + n * dy, oz + n * dz, n + 1
            i, j, k = clamped_cell(index, x, y, z)
            block, place = block_of(index, i, j, k), place_in_brick(i, j, k)
            gap = int(index.gaps[block])
            if gap > 0:
                clear = _least(_gap_exit(i, gap, x, inverse_x), _gap_exit(j, gap, y, inverse_y))
                ahead += qd.max(qd.floor(_least(clear, _gap_exit(k, gap, z, inverse_z))), 0.0)
            elif is_occupied(index, block, place):
                u, v, w = x - i, y - j, z - k
                rows, shares = corner_rows(index, block, place), corner_shares(u, v, w)
                weighted_corners = shares * at_corners(log_density, rows)
                here = lane_sum(weighted_corners)
                if here > faintest:  # weight < thickness, so many samples need no exp
                    thickness = _least(scale * quick_exp(here), MAX_THICKNESS)
                    weight = transmittance * (1 - quick_exp(-thickness))
                    if weight >= min_weight:
                        if qd.static(not records):  # with a hard edge, a camera's rounding would flip single pixels
                            weight *= qd.min((weight - min_weight) * fade, 1.0)
                        t = (a + b * n) / (c + d * n)
                        transmittance -= weight
                        weighted_depth += weight * t
                        if qd.static(records):
                            slot = first_slot + count
                            count += 1
                            tape.samples[8 * slot + T], tape.samples[8 * slot + WEIGHT] = t, weight
                            if qd.static(shades):
                                tape.samples[8 * slot + PATH] = path + n * step * index.cell
                                tape.samples[8 * slot + TRANSMITTANCE] = transmittance
                                tape.samples[8 * slot + THICKNESS] = thickness
                                tape.samples[8 * slot + LOG_DENSITY] = here
                                tape.samples[8 * slot + NEAREST] = 4 * int(u > 0.5) + 2 * int(v > 0.5) + int(w > 0.5)
                                tape.shares[slot] = shares
                                for corner in qd.static(range(8)):
                                    tape.rows[8 * slot + corner] = rows[corner]
                        else:
                            total = total + weight * blend_rows(features, rows, shares)
                        if transmittance < min_transmittance or count == tape.length:
                            steps, pieces = 0.0, 0
        path += steps * step * index.cell
    if qd.static(records and shades):
        # In a loop of their own, with no branch to guess, the cache misses of these reads overlap.
        for slot in range(first_slot, first_slot + count):
            blend = blend_rows(features, recorded_rows(tape, slot), tape.shares[slot])
            tape.features[slot] = blend
            total = total + tape.samples[8 * slot + WEIGHT] * blend
    return with_last(total, 1 - transmittance), weighted_depth / qd.max(1 - transmittance, 1e-10), count


def trace(
    volume: Volume, rays: Rays, offsets: Tensor, stride: Stride, tape: Tape | None = None, shades: bool = True
) -> tuple[Tensor, Tensor]:
    """The shader's input [rays, 2 * WIDTH], and the mean t of what each ray met. A `tape` needs a track a ray."""
    inputs, depths = offsets.new_empty(len(rays) if shades else 1, 2 * WIDTH), offsets.new_empty(len(rays))
    if len(rays):
        tables = volume.layout.index, volume.log_density, volume.features
        outputs = inputs.view(-1, WIDTH), depths, tape or Tape.empty(1, 1, offsets.device)
        _trace(*tables, stride, rays.packed.flatten(), offsets, *outputs, shades, tape is not None)
    return inputs, depths


@qd.kernel(fastcache=True)
def _trace(
    index: Index,
    log_density: Floats,
    features: Rows,
    stride: Stride,
    rays: Floats,
    offsets: Floats,
    inputs: Rows,
    depths: Floats,
    tape: Tape,
    shades: Static,
    records: Static,
) -> None:
    qd.loop_config(block_dim=64)
    for ray in range(offsets.shape[0]):
        composite, depths[ray], count = march(
            index, log_density, features, stride, rays, ray, offsets[ray], tape, ray, shades, records
        )
        if qd.static(records):
            tape.counts[ray] = count
        if qd.static(shades):
            inputs[2 * ray], inputs[2 * ray + 1] = composite, harmonics_of(rays, ray)

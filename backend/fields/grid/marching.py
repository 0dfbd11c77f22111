"""Ray marching and volume rendering in a kernel, one ray to a thread, with empty-space skipping and early termination.

All training by kernels goes through `march`, and so does rendering on a GPU. A CPU renders with `bundle_marching.py`.
`torch_marching.py` has the same algorithm in plain torch, and is the easier one to read first.

A contracted ray is bent, and is marched as several straight segments. Any other ray is a single segment. Along a
segment, t is a linear fractional function (a + b s) / (c + d s) of the segment's own parameter s.
"""

from dataclasses import dataclass
from typing import Self

import quadrants as qd
import torch
from torch import Tensor

from ...core.contraction import BORDER_OFFSET, MAX_DISTANCE, MAX_SEGMENTS, contract, region_exit, region_normal
from ...core.rays import FAR, NEAR, RAY_WIDTH, Rays
from ...runtime.kernels import Floats, Ints, Static
from ...runtime.simd import LANES, IVec8, Vec8s, Vec16s, lane_sum
from .bitsets import BLOCK_SIDE
from .colour_mlp import NUM_INPUTS, encode_viewdir
from .occupancy import KernelOccupancy, block_of, corner_vertices, is_occupied, local_index, trilinear_weights, voxel_at
from .simd import fast_exp, gather_corners, interpolate_features, with_spare_lane
from .voxel_grid import VoxelGrid

MAX_OPTICAL_DEPTH = 20.0  # of one sample
# When rendering, a sample fades in as its weight rises from min_weight to min_weight * (1 + 1 / FADE_SHARPNESS). With a
# hard threshold, rounding errors in a camera would flip single pixels.
FADE_SHARPNESS = 16

# The columns of `SampleBuffer.samples`. DISTANCE is the length marched inside the grid up to the sample.
# TRANSMITTANCE_AFTER is the transmittance once the ray has passed the sample. NEAREST_CORNER is from 0 to 7.
RAY_T, DISTANCE, WEIGHT, TRANSMITTANCE_AFTER, OPTICAL_DEPTH, LOG_DENSITY, NEAREST_CORNER = range(7)


@dataclass(frozen=True)
class MarchConfig:
    step_size: float  # in voxels
    min_weight: float  # a sample with a smaller rendering weight is skipped, and absorbs nothing
    min_transmittance: float  # a ray ends when its transmittance falls below this
    density_scale: float = 1.0  # multiplies every density. `nerf` lowers it to march its proposal grid


@dataclass(frozen=True)
class SampleBuffer:
    """The samples that `march` kept, for the backward pass.

    Each ray that is in flight has a row of `capacity` samples, and ends when its row is full. Sample n of a row is at
    the slot row * capacity + n.
    """

    capacity: int
    counts: Ints  # [rows]
    samples: Floats  # [slots * 8]: the columns above
    trilinear_weights: Vec8s  # [slots, 8]
    vertices: Ints  # [slots * 8]: the indices of the corners
    features: Vec16s  # [slots, LANES], interpolated

    @classmethod
    def empty(cls, rows: int, capacity: int, device: torch.device, with_features: bool = True) -> Self:
        """Without features, only `counts` and the columns RAY_T and WEIGHT are ever written."""
        slots = rows * capacity if with_features else 1
        return cls(
            capacity,
            torch.empty(rows, dtype=torch.int32, device=device),
            torch.empty(rows * capacity * 8, device=device),
            torch.empty(slots, 8, device=device),
            torch.empty(slots * 8, dtype=torch.int32, device=device),
            torch.empty(slots, LANES, device=device),
        )


def march_batch(
    grid: VoxelGrid,
    rays: Rays,
    jitter: Tensor,
    config: MarchConfig,
    buffer: SampleBuffer | None = None,
    with_features: bool = True,
) -> tuple[Tensor, Tensor]:
    """March every ray. Returns the colour MLP's inputs [rays, NUM_INPUTS] and the depths [rays].

    `jitter` [rays] is where the first sample lies, in steps. A `buffer` needs a row for each ray.
    """
    inputs, depths = jitter.new_empty(len(rays) if with_features else 1, NUM_INPUTS), jitter.new_empty(len(rays))
    if len(rays):
        tables = grid.occupancy.for_kernels, grid.log_density, grid.features
        outputs = inputs.view(-1, LANES), depths, buffer or SampleBuffer.empty(1, 1, jitter.device)
        _march_batch(*tables, config, rays.packed.flatten(), jitter, *outputs, with_features, buffer is not None)
    return inputs, depths


@qd.func
def sample_vertices(buffer: SampleBuffer, slot: int) -> IVec8:
    return qd.Vector([buffer.vertices[8 * slot + corner] for corner in qd.static(range(8))])


@qd.func
def safe_inverse(direction: float) -> float:
    return 1 / qd.select(abs(direction) < 1e-9, 1e-9, direction)


@qd.func
def _fast_min(first: float, second: float) -> float:
    """This takes one instruction, where `qd.min` takes three in order to ignore NaN."""
    return qd.select(first < second, first, second)


@qd.func
def _slab_interval(origin: float, inverse_direction: float, blocks: int) -> tuple:
    """Return where a ray enters and leaves the grid along one axis, as in the slab test for a box."""
    first, second = -origin * inverse_direction, (blocks * BLOCK_SIDE - 1 - origin) * inverse_direction
    return qd.min(first, second), qd.max(first, second)


@qd.func
def _empty_steps(voxel: int, skip_distance: int, position: float, inverse_step: float) -> float:
    """Return the number of steps along one axis to the face of the cube of empty blocks around `voxel`."""
    face = (voxel >> 2) + qd.select(inverse_step > 0, skip_distance, 1 - skip_distance)
    return (face * BLOCK_SIDE - position) * inverse_step


@qd.func
def _segment_from(contracted: int, rays: Floats, ray: int, near: float) -> tuple:
    """Find the straight segment, origin + s * direction in the grid's space, that starts at t = `near`.

    Returns its origin, its direction, the first and last s, the (a, b, c, d) that map s to t, and the t at which the
    next segment starts.
    """
    at = RAY_WIDTH * ray
    x, y, z, dx, dy, dz = rays[at], rays[at + 1], rays[at + 2], rays[at + 3], rays[at + 4], rays[at + 5]
    first, last, a, b, c, d, next_near = near, rays[at + FAR], 0.0, 1.0, 1.0, 0.0, 3e38
    if contracted:
        x, y, z = x + near * dx, y + near * dy, z + near * dz
        nx, ny, nz = region_normal(x, y, z)
        span = qd.min(region_exit(x, y, z, dx, dy, dz, nx, ny, nz), last - near)
        end_x, end_y, end_z, end_scale = contract(x + span * dx, y + span * dy, z + span * dz, nx, ny, nz)
        if end_scale * MAX_DISTANCE > 2:  # or else the ray has reached the edge of space
            next_near = near + span + BORDER_OFFSET / end_scale * qd.rsqrt(qd.max(dx * dx + dy * dy + dz * dz, 1e-30))
        x, y, z, c = contract(x, y, z, nx, ny, nz)
        dx, dy, dz, first, last = end_x - x, end_y - y, end_z - z, 0.0, 1.0
        a, b, d = near * c, (near + span) * end_scale - near * c, end_scale - c
    return x, y, z, dx, dy, dz, first, last, a, b, c, d, next_near


@qd.func
def start_segment(
    occupancy: KernelOccupancy, rays: Floats, ray: int, near: float, jitter: float, step_size: float
) -> tuple:
    """Clip the segment that starts at t = `near` to the grid, and express it in voxels and steps.

    Sample n is at origin + n * step, and sample 0 lies `jitter` steps inside the grid. Returns the origin, the step,
    the number of samples, the (a, b, c, d) that map n to t, and the t at which the next segment starts.
    """
    ox, oy, oz, dx, dy, dz, first, last, a, b, c, d, next_near = _segment_from(occupancy.contracted, rays, ray, near)
    length, size = qd.sqrt(qd.max(dx * dx + dy * dy + dz * dz, 1e-30)), occupancy.voxel_size
    dx, dy, dz, s_per_voxel = dx / length, dy / length, dz / length, size / length
    ox, oy, oz = (ox - occupancy.low_x) / size, (oy - occupancy.low_y) / size, (oz - occupancy.low_z) / size
    enter_x, leave_x = _slab_interval(ox, safe_inverse(dx), occupancy.blocks_x)
    enter_y, leave_y = _slab_interval(oy, safe_inverse(dy), occupancy.blocks_y)
    enter_z, leave_z = _slab_interval(oz, safe_inverse(dz), occupancy.blocks_z)
    start = qd.max(enter_x, enter_y, enter_z, first / s_per_voxel) + jitter * step_size
    end = qd.min(leave_x, leave_y, leave_z, last / s_per_voxel)
    longest = (
        occupancy.blocks_x + occupancy.blocks_y + occupancy.blocks_z
    ) * BLOCK_SIDE  # bounds the loop for any input
    num_steps = qd.ceil(qd.math.clamp(end - start, 0.0, longest) / step_size)
    s, ds = start * s_per_voxel, step_size * s_per_voxel
    ox, oy, oz = ox + start * dx, oy + start * dy, oz + start * dz
    dx, dy, dz = dx * step_size, dy * step_size, dz * step_size
    return ox, oy, oz, dx, dy, dz, num_steps, a + b * s, b * ds, c + d * s, d * ds, next_near


@qd.func
def march(
    occupancy: KernelOccupancy,
    log_density: Floats,
    features: Vec16s,
    config: MarchConfig,
    rays: Floats,
    ray: int,
    jitter: float,
    buffer: SampleBuffer,
    row: int,
    with_features: Static,
    keeps_samples: Static,
) -> tuple:
    """March one ray. Returns its composite, its depth, and the number of samples that were written to `buffer`.

    The composite is the weighted sum of the samples' features, with the ray's opacity in the spare lane. The buffer is
    used only with `keeps_samples`.
    """
    step_size, min_weight, min_transmittance = config.step_size, config.min_weight, config.min_transmittance
    fade_slope = FADE_SHARPNESS / qd.max(min_weight, 1e-20)
    step_length = step_size * occupancy.voxel_size * config.density_scale
    # A sample's weight is less than its optical depth, so below this density it is skipped without an exp.
    min_log_density = qd.log(qd.max(min_weight, 1e-30) / step_length)
    composite, first_slot = qd.Vector.zero(qd.f32, LANES), row * buffer.capacity
    transmittance, weighted_depth, distance, count = 1.0, 0.0, 0.0, 0
    near, segments_left = rays[RAY_WIDTH * ray + NEAR], MAX_SEGMENTS
    while segments_left > 0 and near < rays[RAY_WIDTH * ray + FAR]:
        ox, oy, oz, dx, dy, dz, num_steps, a, b, c, d, next_near = start_segment(
            occupancy, rays, ray, near, jitter, step_size
        )
        near, segments_left, next_n = next_near, segments_left - 1, 0.0
        inverse_x, inverse_y, inverse_z = safe_inverse(dx), safe_inverse(dy), safe_inverse(dz)
        while next_n < num_steps:
            n = next_n
            x, y, z, next_n = ox + n * dx, oy + n * dy, oz + n * dz, n + 1
            i, j, k = voxel_at(occupancy, x, y, z)
            block, local = block_of(occupancy, i, j, k), local_index(i, j, k)
            skip = int(occupancy.skip_distance[block])
            if skip > 0:
                empty = _fast_min(_empty_steps(i, skip, x, inverse_x), _empty_steps(j, skip, y, inverse_y))
                next_n += qd.max(qd.floor(_fast_min(empty, _empty_steps(k, skip, z, inverse_z))), 0.0)
            elif is_occupied(occupancy, block, local):
                u, v, w = x - i, y - j, z - k
                vertices, corner_weights = corner_vertices(occupancy, block, local), trilinear_weights(u, v, w)
                weighted_corners = corner_weights * gather_corners(log_density, vertices)
                sample_log_density = lane_sum(weighted_corners)
                if sample_log_density > min_log_density:
                    optical_depth = _fast_min(step_length * fast_exp(sample_log_density), MAX_OPTICAL_DEPTH)
                    weight = transmittance * (1 - fast_exp(-optical_depth))
                    if weight >= min_weight:
                        if qd.static(not keeps_samples):
                            weight *= qd.min((weight - min_weight) * fade_slope, 1.0)
                        t = (a + b * n) / (c + d * n)
                        transmittance -= weight
                        weighted_depth += weight * t
                        if qd.static(keeps_samples):
                            slot = first_slot + count
                            count += 1
                            buffer.samples[8 * slot + RAY_T], buffer.samples[8 * slot + WEIGHT] = t, weight
                            if qd.static(with_features):
                                nearest = 4 * int(u > 0.5) + 2 * int(v > 0.5) + int(w > 0.5)
                                buffer.samples[8 * slot + DISTANCE] = distance + n * step_size * occupancy.voxel_size
                                buffer.samples[8 * slot + TRANSMITTANCE_AFTER] = transmittance
                                buffer.samples[8 * slot + OPTICAL_DEPTH] = optical_depth
                                buffer.samples[8 * slot + LOG_DENSITY] = sample_log_density
                                buffer.samples[8 * slot + NEAREST_CORNER] = nearest
                                buffer.trilinear_weights[slot] = corner_weights
                                for corner in qd.static(range(8)):
                                    buffer.vertices[8 * slot + corner] = vertices[corner]
                        else:
                            composite = composite + weight * interpolate_features(features, vertices, corner_weights)
                        if transmittance < min_transmittance or count == buffer.capacity:
                            num_steps, segments_left = 0.0, 0
        distance += num_steps * step_size * occupancy.voxel_size
    if qd.static(keeps_samples and with_features):
        # Features are read in a loop of their own. It has no branch to mispredict, so its cache misses overlap.
        for slot in range(first_slot, first_slot + count):
            feature = interpolate_features(features, sample_vertices(buffer, slot), buffer.trilinear_weights[slot])
            buffer.features[slot] = feature
            composite = composite + buffer.samples[8 * slot + WEIGHT] * feature
    return with_spare_lane(composite, 1 - transmittance), weighted_depth / qd.max(1 - transmittance, 1e-10), count


@qd.kernel(fastcache=True)
def _march_batch(
    occupancy: KernelOccupancy,
    log_density: Floats,
    features: Vec16s,
    config: MarchConfig,
    rays: Floats,
    jitter: Floats,
    mlp_inputs: Vec16s,
    depths: Floats,
    buffer: SampleBuffer,
    with_features: Static,
    keeps_samples: Static,
) -> None:
    qd.loop_config(block_dim=64)
    for ray in range(jitter.shape[0]):
        composite, depths[ray], count = march(
            occupancy, log_density, features, config, rays, ray, jitter[ray], buffer, ray, with_features, keeps_samples
        )
        if qd.static(keeps_samples):
            buffer.counts[ray] = count
        if qd.static(with_features):
            mlp_inputs[2 * ray], mlp_inputs[2 * ray + 1] = composite, encode_viewdir(rays, ray)

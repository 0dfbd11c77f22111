"""The arithmetic of ray marching for a packet: 16 rays, one in each lane of a SIMD vector.

`bundle_marching.py` marches a bundle of 16 packets together. A bundle's state is a structure of arrays, with a column
for each variable below. Column c of the packet at `at` is the vector `state[at + c * PACKETS]`.

Quadrants cannot compare or cast vectors. So flags are 0.0 or 1.0, and integers are held as floats. These stay exact,
since `schedule.py` keeps a grid under 2²⁴ blocks.
"""

import math

import quadrants as qd

from ...runtime.kernels import Static
from ...runtime.simd import LANES, Vec16, Vec16s, lane_sum
from .bitsets import BLOCK_SIDE
from .marching import FADE_SHARPNESS, MAX_OPTICAL_DEPTH, MarchConfig
from .occupancy import KernelOccupancy

PACKETS = 16  # in a bundle

# The ray's current segment, as `start_segment` returns it. The first three take a column for each axis, and T_MAP takes
# four. NEXT_N is the number of the ray's next sample in the segment.
ORIGIN, STEP, INVERSE_STEP, NEXT_N, NUM_STEPS, T_MAP = 0, 3, 6, 9, 10, 11
NUM_SEGMENT_COLUMNS = 15
# The whole ray. NEXT_NEAR is the t at which its next segment starts.
TRANSMITTANCE, WEIGHTED_DEPTH, NEXT_NEAR = 15, 16, 17
# The ray's next sample. UVW, its position in its voxel, takes three columns. ALIVE says whether there is such a sample.
# VALUE holds its log density until `composite_samples` replaces that with its weight.
UVW, BLOCK, LOCAL, ALIVE, SKIP_DISTANCE, VALUE = 18, 21, 22, 23, 24, 25
NUM_COLUMNS = 26

NO_DENSITY = -1e9  # the log density outside the occupied voxels
LOG_MAX_OPTICAL_DEPTH = math.log(MAX_OPTICAL_DEPTH)


@qd.func
def locate_samples(occupancy: KernelOccupancy, state: Vec16s, at: int) -> int:
    """Find the voxel of each ray's next sample. Returns whether any ray of the packet is still alive."""
    blocks = qd.Vector([occupancy.blocks_x, occupancy.blocks_y, occupancy.blocks_z])
    block, local = qd.Vector.zero(qd.f32, LANES), qd.Vector.zero(qd.f32, LANES)
    for axis in qd.static(range(3)):
        position = _position(state, at, axis, blocks[axis])
        voxel, axis_block = qd.floor(position), qd.floor(position * (1 / BLOCK_SIDE))
        block, local = block * float(blocks[axis]) + axis_block, (local - axis_block) * float(BLOCK_SIDE) + voxel
        state[at + (UVW + axis) * PACKETS] = position - voxel
    alive = _saturate(state[at + NUM_STEPS * PACKETS] - state[at + NEXT_N * PACKETS])
    state[at + BLOCK * PACKETS], state[at + LOCAL * PACKETS], state[at + ALIVE * PACKETS] = block, local, alive
    state[at + VALUE * PACKETS] = NO_DENSITY * qd.Vector.one(qd.f32, LANES)
    return int(lane_sum(alive) > 0)


@qd.func
def composite_samples(occupancy: KernelOccupancy, config: MarchConfig, state: Vec16s, at: int) -> None:
    """Turn the samples' log densities into weights, and end the rays whose transmittance has become too low."""
    n, log_density = state[at + NEXT_N * PACKETS], state[at + VALUE * PACKETS]
    transmittance = state[at + TRANSMITTANCE * PACKETS]
    if log_density.max() > NO_DENSITY:
        log_optical_depth = log_density + qd.log(config.step_size * occupancy.voxel_size * config.density_scale)
        optical_depth = _vector_exp(qd.min(qd.max(log_optical_depth, -20.0), LOG_MAX_OPTICAL_DEPTH))
        weight = transmittance * (1 - _vector_exp(0.0 - optical_depth))
        weight = weight * _saturate((weight - config.min_weight) * (FADE_SHARPNESS / qd.max(config.min_weight, 1e-20)))
        numerator = state[at + T_MAP * PACKETS] + state[at + (T_MAP + 1) * PACKETS] * n
        denominator = state[at + (T_MAP + 2) * PACKETS] + state[at + (T_MAP + 3) * PACKETS] * n
        weighted_t = weight * numerator / qd.max(denominator, 1e-20)
        state[at + WEIGHTED_DEPTH * PACKETS] = state[at + WEIGHTED_DEPTH * PACKETS] + weighted_t
        state[at + VALUE * PACKETS], state[at + TRANSMITTANCE * PACKETS] = weight, transmittance - weight
        ended = _saturate((config.min_transmittance - (transmittance - weight)) * 1e30)
        state[at + NUM_STEPS * PACKETS] = state[at + NUM_STEPS * PACKETS] * (1 - ended)


@qd.func
def advance_rays(occupancy: KernelOccupancy, state: Vec16s, at: int) -> None:
    """Move each ray on by one sample or, in empty space, out of the cube of empty blocks around it."""
    blocks = qd.Vector([occupancy.blocks_x, occupancy.blocks_y, occupancy.blocks_z])
    empty_steps = 1e9 * qd.Vector.one(qd.f32, LANES)
    half_side = (state[at + SKIP_DISTANCE * PACKETS] - 0.5) * float(BLOCK_SIDE)
    for axis in qd.static(range(3)):
        position, inverse = _position(state, at, axis, blocks[axis]), state[at + (INVERSE_STEP + axis) * PACKETS]
        centre = (qd.floor(position * (1 / BLOCK_SIDE)) + 0.5) * float(BLOCK_SIDE)
        empty_steps = qd.min(empty_steps, (centre - position) * inverse + half_side * qd.max(inverse, 0.0 - inverse))
    steps = state[at + ALIVE * PACKETS] * (1 + qd.max(qd.floor(empty_steps), 0.0))
    state[at + NEXT_N * PACKETS] = state[at + NEXT_N * PACKETS] + steps


@qd.func
def _position(state: Vec16s, at: int, axis: Static, blocks: int) -> Vec16:
    origin, step = state[at + (ORIGIN + axis) * PACKETS], state[at + (STEP + axis) * PACKETS]
    return qd.min(qd.max(origin + state[at + NEXT_N * PACKETS] * step, 0.0), blocks * BLOCK_SIDE - 1.001)


@qd.func
def _saturate(x: Vec16) -> Vec16:
    return qd.min(qd.max(x, 0.0), 1.0)


@qd.func
def _vector_exp(x: Vec16) -> Vec16:
    """Approximate exp(x) for x from -20 to 3, as exp(x / 64) squared six times. `fast_exp` would need a cast."""
    y = x * (1 / 64)
    power = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120)))))
    for _ in qd.static(range(6)):
        power = power * power
    return power

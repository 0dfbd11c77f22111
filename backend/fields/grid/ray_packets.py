"""The arithmetic of `march` for a packet of 16 rays at once, one in each lane of a vector.

A bundle of packets keeps its rays' state in columns. Vectors cannot be compared or cast, so flags are 0.0 or 1.0, and
whole numbers are floats. They stay exact, as `schedule.py` keeps a grid under 2²⁴ blocks.
"""

import math

import quadrants as qd

from ...runtime.kernels import Static
from .bitsets import SIDE
from .marching import FADE, MAX_THICKNESS, Stride
from .occupancy import Index
from .simd import WIDTH, Row, Rows, lane_sum

PACKETS = 16  # of a bundle
# The columns. Those before LIGHT describe the ray's current piece, as `enter_piece` does. AHEAD is its next sample.
ORIGIN, DIRECTION, INVERSE, AHEAD, STEPS, T_MAP, LIGHT, DEPTH, NEAR = 0, 3, 6, 9, 10, 11, 15, 16, 17
# These are of that sample. VALUE is its log density, and then its weight.
FRACTION, BLOCK, PLACE, GOING, GAP, VALUE, COLUMNS = 18, 21, 22, 23, 24, 25, 26
NOTHING = -1e9  # the log density outside the occupied cells
LOG_MAX_THICKNESS = math.log(MAX_THICKNESS)


@qd.func
def locate(index: Index, packets: Rows, at: int) -> int:
    """Find the cells of a packet's next samples. Returns whether any of its rays has one."""
    blocks = qd.Vector([index.blocks_x, index.blocks_y, index.blocks_z])
    block, place = qd.Vector.zero(qd.f32, WIDTH), qd.Vector.zero(qd.f32, WIDTH)
    for axis in qd.static(range(3)):
        position = _position(packets, at, axis, blocks[axis])
        cell, outer = qd.floor(position), qd.floor(position * (1 / SIDE))
        block, place = block * float(blocks[axis]) + outer, (place - outer) * float(SIDE) + cell
        packets[at + (FRACTION + axis) * PACKETS] = position - cell
    going = _flag(packets[at + STEPS * PACKETS] - packets[at + AHEAD * PACKETS])
    packets[at + BLOCK * PACKETS], packets[at + PLACE * PACKETS], packets[at + GOING * PACKETS] = block, place, going
    packets[at + VALUE * PACKETS] = NOTHING * qd.Vector.one(qd.f32, WIDTH)
    return int(lane_sum(going) > 0)


@qd.func
def absorb(index: Index, stride: Stride, packets: Rows, at: int) -> None:
    """Turn the samples' log densities into weights, and end the rays that have no light left."""
    n, light, log_density = packets[at + AHEAD * PACKETS], packets[at + LIGHT * PACKETS], packets[at + VALUE * PACKETS]
    if log_density.max() > NOTHING:
        log_thickness = log_density + qd.log(stride.step * index.cell * stride.density_scale)
        weight = light * (1 - _exp(0.0 - _exp(qd.min(qd.max(log_thickness, -20.0), LOG_MAX_THICKNESS))))
        weight = weight * _flag((weight - stride.min_weight) * (FADE / qd.max(stride.min_weight, 1e-20)))
        above = packets[at + T_MAP * PACKETS] + packets[at + (T_MAP + 1) * PACKETS] * n
        below = packets[at + (T_MAP + 2) * PACKETS] + packets[at + (T_MAP + 3) * PACKETS] * n
        packets[at + DEPTH * PACKETS] = packets[at + DEPTH * PACKETS] + weight * above / qd.max(below, 1e-20)
        packets[at + VALUE * PACKETS], packets[at + LIGHT * PACKETS] = weight, light - weight
        dark = _flag((stride.min_transmittance - (light - weight)) * 1e30)
        packets[at + STEPS * PACKETS] = packets[at + STEPS * PACKETS] * (1 - dark)


@qd.func
def advance(index: Index, packets: Rows, at: int) -> None:
    """By one sample, or out of the empty cube of blocks around this one."""
    blocks, clear = qd.Vector([index.blocks_x, index.blocks_y, index.blocks_z]), 1e9 * qd.Vector.one(qd.f32, WIDTH)
    reach = (packets[at + GAP * PACKETS] - 0.5) * float(SIDE)
    for axis in qd.static(range(3)):
        position, inverse = _position(packets, at, axis, blocks[axis]), packets[at + (INVERSE + axis) * PACKETS]
        middle = (qd.floor(position * (1 / SIDE)) + 0.5) * float(SIDE)
        clear = qd.min(clear, (middle - position) * inverse + reach * qd.max(inverse, 0.0 - inverse))
    onward = packets[at + GOING * PACKETS] * (1 + qd.max(qd.floor(clear), 0.0))
    packets[at + AHEAD * PACKETS] = packets[at + AHEAD * PACKETS] + onward


@qd.func
def _position(packets: Rows, at: int, axis: Static, blocks: int) -> Row:
    origin, direction = packets[at + (ORIGIN + axis) * PACKETS], packets[at + (DIRECTION + axis) * PACKETS]
    return qd.min(qd.max(origin + packets[at + AHEAD * PACKETS] * direction, 0.0), blocks * SIDE - 1.001)


@qd.func
def _flag(x: Row) -> Row:
    return qd.min(qd.max(x, 0.0), 1.0)


@qd.func
def _exp(x: Row) -> Row:
    """For x from -20 to 3, by squaring, since `quick_exp` needs a cast."""
    y = x * (1 / 64)
    power = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120)))))
    for _ in qd.static(range(6)):
        power = power * power
    return power

"""Drawing on a CPU. A bundle of neighbouring rays advances together, one sample at a time.

Along a single ray each read and branch waits for the one before, and the branches cannot be guessed. Across rays
nothing waits. So each stage of `march` is here a short loop with no branch, over a list that the stage before it made.
Lists are made in loops of their own, as a write to a place that is not yet known holds up all later reads.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import quadrants as qd
import torch
from torch import Tensor

from ...core.contraction import MOST_PIECES
from ...core.field import RenderOutput
from ...core.rays import Rays
from ...runtime.kernels import Floats, Fours, Ints, Static, vectors
from .bitsets import BRICK
from .colour_mlp import shade
from .marching import RAY_WIDTH, Eights, Stride, enter_piece, harmonics_of, inverse_of
from .occupancy import LONGEST_GAP, CornerRows, Index, corner_rows, corner_shares, is_occupied
from .ray_packets import (
    BLOCK,
    COLUMNS,
    DEPTH,
    FRACTION,
    GAP,
    GOING,
    LIGHT,
    NEAR,
    PACKETS,
    PLACE,
    VALUE,
    absorb,
    advance,
    locate,
)
from .simd import WIDTH, Rows, at_corners, blend_rows, lane_sum, with_last
from .voxel_grid import Volume

BUNDLE = PACKETS * WIDTH
TRACKS_A_THREAD = 32  # a track is a run of bundles. They differ in cost, so threads take them in turn


@dataclass(frozen=True)
class Bundles:
    """The one in flight on each track. A lane is a ray's place in its bundle."""

    lanes: Floats  # [tracks, COLUMNS, BUNDLE]
    packets: Rows  # the same memory
    totals: Rows  # [tracks, BUNDLE], as are the rest
    going: Ints  # the packets with a ray that has not ended
    near: Ints  # the first lanes of those that are in a block with an occupied cell
    occupied: Ints  # by lane
    sampling: Ints  # the lanes that are in an occupied cell
    rows: CornerRows  # by the place in that list
    shares: Eights
    counting: Ints  # the places in it whose samples have weight


def draw_in_step(volume: Volume, shader: Tensor, rays: Rays, stride: Stride) -> RenderOutput:
    colours, depths = rays.packed.new_empty(len(rays), 4), rays.packed.new_empty(len(rays))
    if len(rays):
        slots = min(TRACKS_A_THREAD * torch.get_num_threads(), -(-len(rays) // BUNDLE)) * BUNDLE
        floats, ints = depths.new_empty, functools.partial(depths.new_empty, dtype=torch.int32)
        lanes, lists = depths.new_zeros(slots * COLUMNS), (ints(slots), ints(slots), ints(slots), ints(slots))
        samples = ints(slots, 8), floats(slots, 8), ints(slots)
        bundles = Bundles(lanes, lanes.view(-1, WIDTH), floats(slots, WIDTH), *lists, *samples)
        tables = volume.layout.index, volume.log_density, volume.features, shader
        _kernel(shader.shape[1])(shader.shape[1], *tables, stride, rays.packed.flatten(), bundles, colours, depths)
    return RenderOutput(colours[:, :3], colours[:, 3], depths)


@qd.func
def _enter(index: Index, stride: Stride, rays: Floats, ray: int, lanes: Floats, at: int) -> None:
    """Start the ray's next piece, if it has one."""
    near = lanes[at + NEAR * BUNDLE]
    if near < rays[RAY_WIDTH * ray + 7] and lanes[at + LIGHT * BUNDLE] >= stride.min_transmittance:
        ox, oy, oz, dx, dy, dz, steps, a, b, c, d, after = enter_piece(index, rays, ray, near, 0.5, stride.step)
        inverse_x, inverse_y, inverse_z = inverse_of(dx), inverse_of(dy), inverse_of(dz)
        piece = qd.Vector([ox, oy, oz, dx, dy, dz, inverse_x, inverse_y, inverse_z, 0.0, steps, a, b, c, d])
        for column in qd.static(range(LIGHT)):
            lanes[at + column * BUNDLE] = piece[column]
        lanes[at + NEAR * BUNDLE] = after


@qd.func
def _cell(index: Index, lanes: Floats, at: int) -> tuple:
    """The block and the place in it. No input, not even NaN, leads out of bounds."""
    block = qd.min(qd.u32(int(lanes[at + BLOCK * BUNDLE])), qd.u32(index.gaps.shape[0] - 1))
    return int(block), int(lanes[at + PLACE * BUNDLE]) & (BRICK - 1)


@qd.func
def _find_samples(index: Index, bundles: Bundles, first: int, going: int) -> int:
    """Note each ray's gap, and list those in an occupied cell. Returns the end of that list."""
    near, sampling, top = first, first, first * COLUMNS
    for entry in range(first, going):
        start, nearest = bundles.going[entry] * WIDTH, LONGEST_GAP
        for within in qd.static(range(WIDTH)):
            gap = int(index.gaps[_cell(index, bundles.lanes, top + start + within)[0]])
            bundles.lanes[top + GAP * BUNDLE + start + within], nearest = float(gap), qd.min(nearest, gap)
        bundles.near[near] = start
        near += int(nearest == 0)
    for entry in range(first, near):
        for lane in range(bundles.near[entry], bundles.near[entry] + WIDTH):
            block, place = _cell(index, bundles.lanes, top + lane)
            bundles.occupied[first + lane] = is_occupied(index, block, place)
    for entry in range(first, near):
        for lane in range(bundles.near[entry], bundles.near[entry] + WIDTH):
            bundles.sampling[sampling] = lane
            sampling += bundles.occupied[first + lane] & int(bundles.lanes[top + GOING * BUNDLE + lane])
    return sampling


@qd.func
def _read_densities(index: Index, log_density: Floats, bundles: Bundles, first: int, sampling: int) -> None:
    for entry in range(first, sampling):
        at = first * COLUMNS + bundles.sampling[entry]
        block, place = _cell(index, bundles.lanes, at)
        u, v = bundles.lanes[at + FRACTION * BUNDLE], bundles.lanes[at + (FRACTION + 1) * BUNDLE]
        shares = corner_shares(u, v, bundles.lanes[at + (FRACTION + 2) * BUNDLE])
        bundles.rows[entry], bundles.shares[entry] = corner_rows(index, block, place), shares
    for entry in range(first, sampling):
        weighted_corners = bundles.shares[entry] * at_corners(log_density, bundles.rows[entry])
        bundles.lanes[first * COLUMNS + VALUE * BUNDLE + bundles.sampling[entry]] = lane_sum(weighted_corners)


@qd.func
def _add_features(features: Rows, bundles: Bundles, first: int, sampling: int) -> None:
    counting, weights = first, first * COLUMNS + VALUE * BUNDLE
    for entry in range(first, sampling):
        bundles.counting[counting] = entry
        counting += int(bundles.lanes[weights + bundles.sampling[entry]] > 0)
    for number in range(first, counting):
        entry = bundles.counting[number]
        lane, blend = bundles.sampling[entry], blend_rows(features, bundles.rows[entry], bundles.shares[entry])
        bundles.totals[first + lane] = bundles.totals[first + lane] + bundles.lanes[weights + lane] * blend


@qd.func
def _march(index: Index, log_density: Floats, features: Rows, stride: Stride, bundles: Bundles, track: int) -> None:
    """To the end of the current pieces."""
    first, top = track * BUNDLE, track * PACKETS * COLUMNS
    for packet in range(PACKETS):
        bundles.going[first + packet] = packet
    going = first + PACKETS
    while going > first:
        earlier, going = going, first
        for entry in range(first, earlier):
            packet = bundles.going[entry]
            bundles.going[going] = packet
            going += locate(index, bundles.packets, top + packet)
        sampling = _find_samples(index, bundles, first, going)
        _read_densities(index, log_density, bundles, first, sampling)
        for entry in range(first, going):
            absorb(index, stride, bundles.packets, top + bundles.going[entry])
            advance(index, bundles.packets, top + bundles.going[entry])
        _add_features(features, bundles, first, sampling)


@functools.cache
def _kernel(shader_width: int) -> Callable[..., None]:
    Hidden: Any = vectors(shader_width)

    @qd.kernel(fastcache=True)
    def draw_bundles(
        width: Static,  # the cache's key does not tell vectors of different lengths apart
        index: Index,
        log_density: Floats,
        features: Rows,
        shader: Hidden,
        stride: Stride,
        rays: Floats,
        bundles: Bundles,
        colours: Fours,
        depths: Floats,
    ) -> None:
        qd.loop_config(block_dim=1)
        for track in range(bundles.going.shape[0] // BUNDLE):
            first, top = track * BUNDLE, track * BUNDLE * COLUMNS
            each, last = (depths.shape[0] - 1) // bundles.going.shape[0] + 1, (depths.shape[0] - 1) // BUNDLE
            for number in range(track * each, qd.min((track + 1) * each, last + 1)):
                count = qd.min(BUNDLE, depths.shape[0] - number * BUNDLE)
                for lane in range(count):
                    bundles.totals[first + lane] = qd.Vector.zero(qd.f32, WIDTH)
                    bundles.lanes[top + LIGHT * BUNDLE + lane], bundles.lanes[top + DEPTH * BUNDLE + lane] = 1.0, 0.0
                    bundles.lanes[top + NEAR * BUNDLE + lane] = rays[RAY_WIDTH * (number * BUNDLE + lane) + 6]
                for _piece in range(qd.select(index.contracted, MOST_PIECES, 1)):
                    for lane in range(count):
                        _enter(index, stride, rays, number * BUNDLE + lane, bundles.lanes, top + lane)
                    _march(index, log_density, features, stride, bundles, track)
                for lane in range(count):
                    ray, opacity = number * BUNDLE + lane, 1 - bundles.lanes[top + LIGHT * BUNDLE + lane]
                    depths[ray] = bundles.lanes[top + DEPTH * BUNDLE + lane] / qd.max(opacity, 1e-10)
                    colours[ray] = qd.Vector.zero(qd.f32, 4)
                    if opacity > 0:
                        composite = with_last(bundles.totals[first + lane], opacity)
                        colour, _first, _second = shade(shader, composite, harmonics_of(rays, ray))
                        colours[ray] = (colour + qd.Vector.unit(4, 3, qd.f32)) * opacity

    return draw_bundles

"""Blending a tile again in each pixel's own order, as Cycles does. Only splats that are fitted for Blender need this.

A ray tracer orders Gaussians by where along the ray each is densest, and a rasteriser by their centres. The two differ
where flat Gaussians overlap. Here a block's splats are taken in groups, and within a group each is compared with every
other, in all 16 pixels at once.
"""

import quadrants as qd

from ...runtime.kernels import Static
from ...runtime.simd import LANES, Vec16, Vec16s
from .cpu_blending import (
    BEHIND,
    BLOCKS,
    CANVAS_ROWS,
    PIXEL_X,
    PIXEL_Y,
    RAY_GROUP,
    RGB,
    RGB_GRAD,
    TAPE,
    TRANSMITTANCE,
    WORK,
    TileQueue,
    tile_places,
)
from .screen_space import COLOUR, peak_depth

UNROLL = 4  # this many splats are compared with the others together, to hide the latency


@qd.func
def reorder_tile(
    queue: TileQueue, thread: int, tile: int, left: int, top: int, drawn: int, ray_tape: Vec16s, is_backward: Static
) -> None:
    """Replace the colours that `blend_tile` left on the canvas or, if this `is_backward`, prepare for the gradients.

    `ray_tape` gets two rows for each alpha on the canvas's tape: its blending weight, and then its BEHIND.
    """
    first, base, mask_base, at = tile_places(queue, thread, tile)
    cursors, tape = at + 2 * (RAY_GROUP + 1), base + TAPE  # before the cursors is the group's list
    for n in range(drawn):
        queue.scratch[cursors + n] = tape
        tape = tape + int(qd.math.popcnt(queue.masks[mask_base + n]))
    for block in range(BLOCKS):
        rows, n = base + block * CANVAS_ROWS, 0
        if qd.static(not is_backward):
            for row in qd.static(range(RGB, RGB + 3)):
                queue.canvas[rows + row] = qd.Vector.zero(qd.f32, LANES)
            queue.canvas[rows + TRANSMITTANCE] = qd.Vector.one(qd.f32, LANES)
        while n < drawn:
            size = 0
            while n < drawn and size < RAY_GROUP:
                covers = int(queue.masks[mask_base + n] >> block & qd.u64(1))
                queue.scratch[at + 2 * size], queue.scratch[at + 2 * size + 1] = (
                    queue.scratch[cursors + n],
                    queue.entries[first + n] * LANES,
                )
                queue.scratch[cursors + n], size, n = queue.scratch[cursors + n] + covers, size + covers, n + 1
            _reorder_group(queue, left, top, base + WORK, rows, at, size, ray_tape, is_backward)


@qd.func
def _reorder_group(
    queue: TileQueue,
    left: int,
    top: int,
    work: int,  # two rows for each splat: its depth, and what it multiplies or adds for those behind it
    rows: int,
    at: int,
    size: int,
    ray_tape: Vec16s,
    is_backward: Static,
) -> None:
    state = rows + qd.static(BEHIND if is_backward else TRANSMITTANCE)
    before, after = queue.canvas[state], queue.canvas[state]
    for i in range(size):
        tape, splat = queue.scratch[at + 2 * i], queue.scratch[at + 2 * i + 1]
        depth = peak_depth(queue.splats, splat, left + queue.canvas[rows + PIXEL_X], top + queue.canvas[rows + PIXEL_Y])
        term = 1 - queue.canvas[tape]
        if qd.static(is_backward):
            parts = [queue.canvas[rows + RGB_GRAD + k] * queue.splats[splat + COLOUR + k] for k in qd.static(range(3))]
            term = ray_tape[2 * tape] * (parts[0] + parts[1] + parts[2])
        queue.canvas[work + 2 * i], queue.canvas[work + 2 * i + 1], after = (
            depth,
            term,
            _passed(after, term, is_backward),
        )
    queue.canvas[state] = after
    for batch in range((size + UNROLL - 1) // UNROLL):
        members = [qd.min(batch * UNROLL + k, size - 1) for k in qd.static(range(UNROLL))]
        depths, results = [queue.canvas[work + 2 * i] for i in members], [before for _ in qd.static(range(UNROLL))]
        for j in range(size):
            other, term = queue.canvas[work + 2 * j], queue.canvas[work + 2 * j + 1]
            for k in qd.static(range(UNROLL)):
                results[k] = qd.select(other < depths[k], _passed(results[k], term, is_backward), results[k])
        for k in qd.static(range(UNROLL)):
            if batch * UNROLL + k < size:
                tape, splat = queue.scratch[at + 2 * members[k]], queue.scratch[at + 2 * members[k] + 1]
                if qd.static(is_backward):
                    ray_tape[2 * tape + 1] = results[k] - queue.canvas[work + 2 * members[k] + 1]
                else:
                    ray_tape[2 * tape] = results[k] * queue.canvas[tape]
                    for c in qd.static(range(3)):
                        queue.canvas[rows + RGB + c] = (
                            queue.canvas[rows + RGB + c] + ray_tape[2 * tape] * queue.splats[splat + COLOUR + c]
                        )


@qd.func
def _passed(state: Static, term: Static, is_backward: Static) -> Vec16:
    """Return the transmittance, or BEHIND, once a ray has passed one more splat."""
    result = state * term
    if qd.static(is_backward):
        result = state - term
    return result

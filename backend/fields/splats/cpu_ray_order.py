"""Blending a tile again in each pixel's own order, as Cycles does. Only splats that are fitted for Blender need this.

A ray tracer orders Gaussians by where along the ray each is densest, and a rasteriser by their centres. The two differ
where flat Gaussians overlap. Here a block's splats are taken in groups, and within a group each is compared with every
other, in all 16 pixels at once.
"""

import quadrants as qd

from ...runtime.kernels import Floats, Ints, Static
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
    Masks,
)
from .screen_space import COLOUR, peak_depth

UNROLL = 4  # this many splats are compared with the others together, to hide the latency


@qd.func
def reorder_tile(
    splats: Floats,
    entries: Ints,
    first: int,
    drawn: int,
    left: float,
    top: float,
    canvas: Vec16s,
    base: int,
    masks: Masks,
    mask_base: int,
    scratch: Ints,
    at: int,
    ray_tape: Vec16s,
    is_backward: Static,
) -> None:
    """Replace the colours that `blend_tile` left on the canvas or, if this `is_backward`, prepare for the gradients.

    `ray_tape` gets two rows for each alpha on the canvas's tape: its blending weight, and then its BEHIND.
    """
    cursors, tape = at + 2 * (RAY_GROUP + 1), base + TAPE  # before the cursors is the group's list
    for n in range(drawn):
        scratch[cursors + n] = tape
        tape = tape + int(qd.math.popcnt(masks[mask_base + n]))
    for block in range(BLOCKS):
        rows, n = base + block * CANVAS_ROWS, 0
        if qd.static(not is_backward):
            for row in qd.static(range(RGB, RGB + 3)):
                canvas[rows + row] = qd.Vector.zero(qd.f32, LANES)
            canvas[rows + TRANSMITTANCE] = qd.Vector.one(qd.f32, LANES)
        while n < drawn:
            size = 0
            while n < drawn and size < RAY_GROUP:
                covers = int(masks[mask_base + n] >> block & qd.u64(1))
                scratch[at + 2 * size], scratch[at + 2 * size + 1] = scratch[cursors + n], entries[first + n] * LANES
                scratch[cursors + n], size, n = scratch[cursors + n] + covers, size + covers, n + 1
            _reorder_group(splats, left, top, canvas, base + WORK, rows, scratch, at, size, ray_tape, is_backward)


@qd.func
def _reorder_group(
    splats: Floats,
    left: float,
    top: float,
    canvas: Vec16s,
    work: int,  # two rows for each splat: its depth, and what it multiplies or adds for those behind it
    rows: int,
    scratch: Ints,
    at: int,
    size: int,
    ray_tape: Vec16s,
    is_backward: Static,
) -> None:
    state = rows + qd.static(BEHIND if is_backward else TRANSMITTANCE)
    before, after = canvas[state], canvas[state]
    for i in range(size):
        tape, splat = scratch[at + 2 * i], scratch[at + 2 * i + 1]
        depth = peak_depth(splats, splat, left + canvas[rows + PIXEL_X], top + canvas[rows + PIXEL_Y])
        term = 1 - canvas[tape]
        if qd.static(is_backward):
            parts = [canvas[rows + RGB_GRAD + k] * splats[splat + COLOUR + k] for k in qd.static(range(3))]
            term = ray_tape[2 * tape] * (parts[0] + parts[1] + parts[2])
        canvas[work + 2 * i], canvas[work + 2 * i + 1], after = depth, term, _passed(after, term, is_backward)
    canvas[state] = after
    for batch in range((size + UNROLL - 1) // UNROLL):
        members = [qd.min(batch * UNROLL + k, size - 1) for k in qd.static(range(UNROLL))]
        depths, results = [canvas[work + 2 * i] for i in members], [before for _ in qd.static(range(UNROLL))]
        for j in range(size):
            other, term = canvas[work + 2 * j], canvas[work + 2 * j + 1]
            for k in qd.static(range(UNROLL)):
                results[k] = qd.select(other < depths[k], _passed(results[k], term, is_backward), results[k])
        for k in qd.static(range(UNROLL)):
            if batch * UNROLL + k < size:
                tape, splat = scratch[at + 2 * members[k]], scratch[at + 2 * members[k] + 1]
                if qd.static(is_backward):
                    ray_tape[2 * tape + 1] = results[k] - canvas[work + 2 * members[k] + 1]
                else:
                    ray_tape[2 * tape] = results[k] * canvas[tape]
                    for c in qd.static(range(3)):
                        canvas[rows + RGB + c] = (
                            canvas[rows + RGB + c] + ray_tape[2 * tape] * splats[splat + COLOUR + c]
                        )


@qd.func
def _passed(state: Static, term: Static, is_backward: Static) -> Vec16:
    """Return the transmittance, or BEHIND, once a ray has passed one more splat."""
    result = state * term
    if qd.static(is_backward):
        result = state - term
    return result

"""Blending in each pixel's own order on a GPU. `cpu_ray_order.py` says what that is for.

A pixel holds back the furthest few splats that it has met, and blends the nearest, as StopThePop does (Radl et al.
2024). No two pixels share an order, so each adds its own gradients atomically. That is slow, but only exports do it.
"""

import quadrants as qd

from ...runtime.kernels import Floats, Fours, Ints, Static
from ...runtime.simd import LANES
from .blending_gradients import NUM_SUMS, add_pixel
from .gpu_binning import BLOCKS, WORD_BITS, WORDS, TileLists
from .gpu_blending import (
    MIN_TRANSMITTANCE,
    TILE_PIXELS,
    add_sums,
    blended,
    evaluate,
    load_colour,
    load_shape,
    lowest_bit,
    pixel_place,
)
from .rasteriser import TileGrid
from .screen_space import peak_depth

HELD_BACK = WORD_BITS  # splats
BEYOND = 1e30  # no splat has this depth


@qd.kernel(fastcache=True)
def blend_in_ray_order(
    lists: TileLists, grid: TileGrid, is_backward: int, canvas: Fours, splat_grads: Floats, has_grads: Ints
) -> None:
    """Put the pixels' states on `canvas` or, if this `is_backward`, take their gradients from it."""
    qd.loop_config(block_dim=64)  # a thread keeps the splats that it holds back in registers
    for pixel in range(canvas.shape[0]):
        x, y, _is_inside = pixel_place(grid, pixel)
        tile, block = pixel // TILE_PIXELS, pixel // LANES % BLOCKS
        first = lists.starts[tile]
        words = (lists.starts[tile + 1] - first + WORD_BITS - 1) // WORD_BITS
        depths, held = [0.0 for _ in qd.static(range(HELD_BACK))], [-1 for _ in qd.static(range(HELD_BACK))]
        state, grad = qd.Vector([0.0, 0.0, 0.0, 1.0]), canvas[pixel]
        for word in range(words + 1):  # the bits of one more word push out the splats that are still held
            mask = -1
            if word < words:
                mask = lists.masks[(lists.first_buckets[tile] * WORDS + word) * BLOCKS + block]
            while mask != 0 and state[3] >= MIN_TRANSMITTANCE:
                splat, depth, is_met = -1, BEYOND, True
                if word < words:
                    splat = lists.entries[first + word * WORD_BITS + lowest_bit(mask)]
                    met = load_shape(lists.splats, splat)
                    is_met = evaluate(met, x, y)[2] > 0
                    depth = peak_depth(lists.splats, splat * LANES, x + 0.5, y + 0.5)
                mask = mask & (mask - 1)
                if is_met:
                    splat = _exchange_for_nearest(depths, held, depth, splat)
                if is_met and splat >= 0:
                    shape, rgb = load_shape(lists.splats, splat), load_colour(lists.splats, splat)
                    u, v, alpha = evaluate(shape, x, y)
                    weight = state[3] * alpha
                    state = blended(state, alpha, rgb)
                    if is_backward:
                        own, behind = weight * grad[:3].dot(rgb), grad[3] - grad[:3].dot(state[:3])
                        sums = [0.0 for _ in qd.static(range(NUM_SUMS))]
                        add_pixel(sums, u, v, alpha, weight, grad, own, behind)
                        add_sums(splat_grads, has_grads, splat, sums)
        canvas[pixel] = state


@qd.func
def _exchange_for_nearest(depths: Static, held: Static, depth: float, splat: int) -> int:
    """Put a splat among those that are held, which run from the furthest to the nearest, and take out the nearest."""
    for n in qd.static(range(HELD_BACK)):
        other_depth, other, is_further = depths[n], held[n], depth > depths[n]
        depths[n], held[n] = qd.max(depth, other_depth), qd.select(is_further, splat, other)
        depth, splat = qd.min(depth, other_depth), qd.select(is_further, other, splat)
    return splat

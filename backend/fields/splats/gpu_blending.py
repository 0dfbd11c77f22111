"""Alpha blending on a GPU, and its gradients.

The forward pass has a thread for each pixel, and notes the pixel's state where each bucket begins. From those states,
the backward pass takes all the buckets at once, as Taming 3DGS does (Mallick et al. 2024). Its threads each have a
block of pixels, and sum a splat's gradients over the block before they add them atomically.
"""

from typing import Any

import quadrants as qd

from ...runtime.kernels import Floats, Fours, Ints, Static
from ...runtime.simd import LANES
from .blending_gradients import NUM_SUMS, WEIGHT, add_pixel
from .gaussians import MIN_ALPHA
from .gpu_binning import BLOCKS, WORD_BITS, WORDS, TileLists, block_corner, first_entry
from .rasteriser import TileGrid
from .screen_space import COLOUR, LEVEL, WHITEN_XX, WHITEN_XY, WHITEN_YY, X, Y

Vec3: Any = qd.types.vector(3, qd.f32)
Vec4: Any = qd.types.vector(4, qd.f32)

TILE_PIXELS = BLOCKS * LANES
MIN_TRANSMITTANCE = 1e-4  # a pixel takes no more splats once it is below this


@qd.func
def pixel_place(grid: TileGrid, pixel: int) -> tuple:
    """Return the column and row of one of the tiles' pixels, and whether it is in the image."""
    left, top = block_corner(grid, pixel // TILE_PIXELS, pixel // LANES % BLOCKS)
    x, y = left + (pixel & 3), top + (pixel >> 2 & 3)
    return x, y, 0 <= x < grid.width and 0 <= y < grid.height


@qd.func
def lowest_bit(mask: int) -> int:
    return qd.math.popcnt(~mask & (mask - 1))


@qd.func
def load_shape(splats: Static, splat: int) -> Any:
    return [splats[splat * LANES + column] for column in qd.static((X, Y, WHITEN_XX, WHITEN_XY, WHITEN_YY, LEVEL))]


@qd.func
def load_colour(splats: Static, splat: int) -> Any:
    return qd.Vector([splats[splat * LANES + COLOUR + k] for k in qd.static(range(3))])


@qd.func
def blended(state: Vec4, alpha: float, rgb: Vec3) -> Vec4:
    """Return a pixel's state, which is its colour and transmittance, after one more splat."""
    return state + state[3] * alpha * qd.Vector([rgb[0], rgb[1], rgb[2], -1.0])


@qd.func
def add_sums(splat_grads: Floats, has_grads: Ints, splat: int, sums: Static) -> None:
    if sums[WEIGHT] > 0:
        for k in qd.static(range(NUM_SUMS)):
            qd.atomic_add(splat_grads[splat * LANES + k], sums[k])
        has_grads[splat >> 4] = 1


@qd.func
def evaluate(shape: Static, x: int, y: int) -> tuple:
    """Return a pixel's whitened offsets from a splat, and the splat's alpha there."""
    centre_x, centre_y, xx, xy, yy, level = shape
    right, down = x + 0.5 - centre_x, y + 0.5 - centre_y
    u, v = xx * right + xy * down, yy * down
    exponent = level - u * u - v * v
    return u, v, qd.select(exponent > 0, MIN_ALPHA * qd.exp(exponent), 0.0)


@qd.func
def blend_pixel(lists: TileLists, grid: TileGrid, pixel: int, states: Static, keeps_states: Static) -> tuple:
    """Return a pixel's last state, and the splat at its median depth, or -1."""
    x, y, _is_inside = pixel_place(grid, pixel)
    tile, block = pixel // TILE_PIXELS, pixel // LANES % BLOCKS
    state, median = qd.Vector([0.0, 0.0, 0.0, 1.0]), -1
    for bucket in range(lists.first_buckets[tile], lists.first_buckets[tile + 1]):
        if qd.static(keeps_states):
            states[bucket * TILE_PIXELS + pixel % TILE_PIXELS] = state
        if state[3] >= MIN_TRANSMITTANCE:
            first = first_entry(lists, tile, bucket)
            for word in range(WORDS):
                mask = lists.masks[(bucket * WORDS + word) * BLOCKS + block]
                while mask != 0 and state[3] >= MIN_TRANSMITTANCE:
                    splat, mask = lists.entries[first + word * WORD_BITS + lowest_bit(mask)], mask & (mask - 1)
                    shape = load_shape(lists.splats, splat)
                    _u, _v, alpha = evaluate(shape, x, y)
                    median = qd.select(state[3] > 0.5 and alpha > 0, splat, median)
                    state = blended(state, alpha, load_colour(lists.splats, splat))
    return state, median


@qd.kernel(fastcache=True)
def blend_buckets_backward(
    lists: TileLists,
    grid: TileGrid,
    states: Fours,  # [buckets, TILE_PIXELS]
    pixel_grads: Fours,  # the loss's gradient by a pixel's colour, and the first `behind` of `add_pixel`
    splat_grads: Floats,
    has_grads: Ints,  # [packets]
) -> None:
    qd.loop_config(block_dim=64)  # a thread keeps its 16 pixels in registers
    for thread in range(lists.bucket_tiles.shape[0] * BLOCKS):
        bucket, block = thread // BLOCKS, thread % BLOCKS
        tile = lists.bucket_tiles[bucket]
        left, top = block_corner(grid, tile, block)
        first, clearest = first_entry(lists, tile, bucket), 0.0
        pixels = [states[thread * LANES + n] for n in qd.static(range(LANES))]
        for n in qd.static(range(LANES)):
            clearest = qd.max(clearest, pixels[n][3])
        if clearest >= MIN_TRANSMITTANCE and first < lists.starts[tile + 1]:
            grads = [pixel_grads[tile * TILE_PIXELS + block * LANES + n] for n in qd.static(range(LANES))]
            transmittances = [pixel[3] for pixel in pixels]
            behinds = [grads[n][3] - grads[n][:3].dot(pixels[n][:3]) for n in qd.static(range(LANES))]
            for word in range(WORDS):
                mask = lists.masks[(bucket * WORDS + word) * BLOCKS + block]
                while mask != 0:
                    splat, mask = lists.entries[first + word * WORD_BITS + lowest_bit(mask)], mask & (mask - 1)
                    shape = load_shape(lists.splats, splat)
                    rgb = load_colour(lists.splats, splat)
                    sums = [0.0 for _ in qd.static(range(NUM_SUMS))]
                    for n in qd.static(range(LANES)):
                        u, v, alpha = evaluate(shape, left + n % 4, top + n // 4)
                        alpha = qd.select(transmittances[n] >= MIN_TRANSMITTANCE, alpha, 0.0)
                        weight = transmittances[n] * alpha
                        own = weight * grads[n][:3].dot(rgb)
                        transmittances[n], behinds[n] = transmittances[n] - weight, behinds[n] - own
                        add_pixel(sums, u, v, alpha, weight, grads[n], own, behinds[n])
                    add_sums(splat_grads, has_grads, splat, sums)

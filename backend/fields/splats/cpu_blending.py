"""Alpha blending the splats of one tile on a CPU, and its gradients.

A tile is 8×8 blocks, and a block of 4×4 pixels is one SIMD vector. A set of blocks is a 64-bit mask. A splat visits
only the blocks that its bounding octagon covers and that are not yet opaque, in one loop over the mask's bits.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any, Self

import quadrants as qd
import torch
from torch import Tensor

from ...runtime.kernels import Floats, Ints, Static
from ...runtime.simd import LANES, Vec8, Vec16, Vec16s, lane_sum, lane_sums
from .binning import bin_splats
from .blending_gradients import NUM_SUMS, add_pixel
from .gaussians import MIN_ALPHA
from .rasteriser import TileGrid
from .screen_space import COLOUR, DEPTH, LEVEL, REACH, WHITEN_XX, WHITEN_XY, WHITEN_YY, X, Y, peak_depth

Masks: Any = qd.types.NDArray[qd.u64, 1]

TILE_SIDE, BLOCKS = 32, 64
# The rows of a block in a thread's canvas. For the backward pass, RGB_GRAD is the loss's gradient, and BEHIND is that
# times the colour which the splats still to come will add.
TRANSMITTANCE, RGB, MEDIAN_DEPTH, BEHIND, RGB_GRAD, PIXEL_X, PIXEL_Y, CANVAS_ROWS = 0, 1, 4, 4, 5, 8, 9, 11
# After its blocks, a canvas has room for the loss or `cpu_ray_order.py` to work in, and then a tape of the alphas for
# the backward pass. In training, a tile ends if its tape is full.
RAY_GROUP = 128
WORK = BLOCKS * CANVAS_ROWS
TAPE, CANVAS_SIZE = WORK + 2 * RAY_GROUP, 1 << 18
MIN_TRANSMITTANCE = 0.003  # a block is opaque once its mean transmittance is below this
BATCH = 64  # splats between two looks for opaque blocks
RADIX_BITS = 9  # splats are sorted by two digits of their depth
HISTOGRAM_SIZE = 2 << RADIX_BITS
MASK_STEPS = 17  # the entries for each of the octagon's eight sides in `_octagon_masks`


@functools.cache
def _octagon_masks() -> Tensor:
    """Return, for each side of an octagon and each place of that side, the mask of the blocks that are inside it."""
    row, column = torch.arange(BLOCKS, device="cpu") // 8, torch.arange(BLOCKS, device="cpu") % 8
    keys = torch.stack([column, row, column + row, column - row + 7])[:, None]
    places = torch.arange(MASK_STEPS, device="cpu")[:, None]
    inside = torch.cat([keys >= places, keys < places])
    return (inside.long() << torch.arange(BLOCKS, device="cpu")).sum(2).flatten().view(torch.uint64)


@functools.lru_cache(1)
def _canvases(threads: int) -> Tensor:
    """Return the threads' canvases, with each pixel's place in the tile filled in."""
    canvases = torch.empty(threads, CANVAS_SIZE, LANES, device="cpu")
    block, lane = torch.arange(BLOCKS, device="cpu")[:, None], torch.arange(LANES, device="cpu")
    canvases[:, PIXEL_X:WORK:CANVAS_ROWS] = block % 8 * 4 + lane % 4 + 0.5
    canvases[:, PIXEL_Y:WORK:CANVAS_ROWS] = block // 8 * 4 + lane // 4 + 0.5
    return canvases.flatten(0, 1)


@dataclass(frozen=True)
class TileQueue:
    """An image's tiles, which the threads take in turn, and each thread's working memory."""

    splats: Floats
    splat_rows: Vec16s  # these two are the same table as `splats`
    splat_bits: Ints
    entries: Ints
    starts: Ints
    order: Ints  # the tiles with the most splats come first, so that the threads finish together
    next_tile: Ints
    octagons: Masks
    canvas: Vec16s
    scratch: Ints
    masks: Masks
    threads: int

    @classmethod
    def of(cls, splats: Tensor, spans: Tensor, grid: TileGrid) -> Self:
        entries, starts = bin_splats(spans, grid.across, grid.down)
        (counts, order), threads = starts.diff().sort(descending=True, stable=True), torch.get_num_threads()
        most = int(counts[0]) + LANES  # the spare room keeps two threads out of one cache line
        return cls(
            *(splats.view(-1), splats, splats.view(-1).view(torch.int32), entries, starts, order.int()),
            *(starts.new_zeros(1), _octagon_masks(), _canvases(threads)),
            starts.new_empty(threads * (HISTOGRAM_SIZE + 3 * most)),
            starts.new_empty(threads * most, dtype=torch.uint64),
            threads,
        )


@qd.func
def tile_places(queue: TileQueue, thread: int, tile: int) -> tuple:
    """Return where the tile's entries begin, and where the thread's canvas, masks and scratch do."""
    masks, scratch = queue.masks.shape[0] // queue.threads, queue.scratch.shape[0] // queue.threads
    return queue.starts[tile], thread * CANVAS_SIZE, thread * masks, thread * scratch


@qd.func
def sort_by_depth(splat_bits: Ints, entries: Ints, first: int, count: int, scratch: Ints, at: int) -> None:
    """Sort a tile's entries in place by a stable radix sort. `scratch` has room for the histogram and 3 × count."""
    keys, low, high = at + HISTOGRAM_SIZE, 0x7FFFFFFF, 0
    for n in range(count):  # this loop has no branch, so the splats' cache misses overlap
        bits = splat_bits[entries[first + n] * LANES + DEPTH]  # positive floats are in the same order as their bits
        scratch[keys + n] = bits
        low, high = qd.min(low, bits), qd.max(high, bits)
    shift, digit = qd.max(32 - qd.math.clz(high - low) - 2 * RADIX_BITS, 0), (1 << RADIX_BITS) - 1
    for n in range(HISTOGRAM_SIZE):
        scratch[at + n] = 0
    for n in range(count):
        key = (scratch[keys + n] - low) >> shift
        scratch[keys + n] = key
        for slot in qd.static((at + 2 * (key & digit), at + 2 * (key >> RADIX_BITS) + 1)):
            scratch[slot] = scratch[slot] + 1
    low_total, high_total = 0, 0
    for n in range(1 << RADIX_BITS):
        low_count, high_count = scratch[at + 2 * n], scratch[at + 2 * n + 1]
        scratch[at + 2 * n], scratch[at + 2 * n + 1] = low_total, high_total
        low_total, high_total = low_total + low_count, high_total + high_count
    halfway = keys + count
    for n in range(count):
        key = scratch[keys + n]
        place = scratch[at + 2 * (key & digit)]
        scratch[at + 2 * (key & digit)] = place + 1
        scratch[halfway + 2 * place], scratch[halfway + 2 * place + 1] = key >> RADIX_BITS, entries[first + n]
    for n in range(count):
        slot = at + 2 * scratch[halfway + 2 * n] + 1
        place = scratch[slot]
        scratch[slot], entries[first + place] = place + 1, scratch[halfway + 2 * n + 1]


@qd.func
def _covered_blocks(splat: Vec16, corner: Vec8, octagons: Masks) -> qd.u64:
    centres = splat[X] * Vec8(1, 0, 1, 1, 1, 0, 1, 1) + splat[Y] * Vec8(0, 1, 1, -1, 0, 1, 1, -1)
    reaches = qd.Vector([splat[REACH + side % 4] for side in qd.static(range(8))])
    places = (centres + reaches * Vec8(-1, -1, -1, -1, 1, 1, 1, 1) - corner) * 0.25
    places = qd.min(qd.max(places, 0.0), MASK_STEPS - 1.0)
    mask = octagons[int(places[0])]
    for side in qd.static(range(1, 8)):
        mask = mask & octagons[side * MASK_STEPS + int(places[side])]
    return mask


@qd.func
def _lowest_bit(mask: qd.u64) -> int:
    return int(qd.math.popcnt(~mask & (mask - qd.u64(1))))


@qd.func
def _whitening(splats: Floats, at: int, left: float, top: float) -> tuple:
    """Return the coefficients of a splat's whitened offsets: u = u0 + xx × x + xy × y, and v = v0 + yy × y."""
    x, y = left - splats[at + X], top - splats[at + Y]
    xx, xy, yy = splats[at + WHITEN_XX], splats[at + WHITEN_XY], splats[at + WHITEN_YY]
    return xx * x + xy * y, yy * y, xx, xy, yy


@qd.func
def _alpha(exponent: Vec16) -> Vec16:
    """Return MIN_ALPHA × exp(exponent) within 0.1% where the exponent is positive, and otherwise zero."""
    scale = qd.static(math.pow(MIN_ALPHA, 1 / 8))
    root = scale * 0.999926 + exponent * (
        scale * 0.125483 + exponent * (scale * 7.3527e-3 + exponent * (scale * 4.575e-4))
    )
    root = root * root
    root = root * root
    return qd.select(exponent > 0, root * root, 0.0)


@qd.func
def blend_tile(queue: TileQueue, thread: int, tile: int, left: int, top: int, with_depth: Static) -> int:
    """Sort a tile's splats, blend them from front to back onto the thread's canvas, and return how many were drawn.

    Those are moved to the start of the tile's entries, and the blocks that they visited are put in `masks`.
    """
    first, base, mask_base, scratch_base = tile_places(queue, thread, tile)
    count = queue.starts[tile + 1] - first
    if count > 1:
        sort_by_depth(queue.splat_bits, queue.entries, first, count, queue.scratch, scratch_base)
    for block in range(BLOCKS):
        queue.canvas[base + block * CANVAS_ROWS + TRANSMITTANCE] = qd.Vector.one(qd.f32, LANES)
        for row in qd.static(range(RGB, MEDIAN_DEPTH + 1)):
            queue.canvas[base + block * CANVAS_ROWS + row] = qd.Vector.zero(qd.f32, LANES)
    # A side's place is the first block whose pixels' centres reach it, or one past the last.
    corner = Vec8(left, top, left + top, left - top, left, top, left + top, left - top)
    corner = corner + Vec8(-0.5, -0.5, 3, -29, -3.5, -3.5, -3, -35)
    clear, taken, drawn, tape = ~qd.u64(0), 0, 0, base + TAPE
    while taken < count and clear != qd.u64(0) and tape + BATCH * BLOCKS <= base + CANVAS_SIZE:
        batch_start, touched = drawn, qd.u64(0)
        for n in range(taken, qd.min(taken + BATCH, count)):
            splat = queue.entries[first + n]
            mask = _covered_blocks(queue.splat_rows[splat], corner, queue.octagons) & clear
            queue.entries[first + drawn], queue.masks[mask_base + drawn] = splat, mask
            drawn, touched = drawn + int(mask != qd.u64(0)), touched | mask
        taken = taken + BATCH
        for n in range(batch_start, drawn):
            at, mask = queue.entries[first + n] * LANES, queue.masks[mask_base + n]
            u0, v0, xx, xy, yy = _whitening(queue.splats, at, left, top)
            level, rgb = queue.splats[at + LEVEL], [queue.splats[at + COLOUR + k] for k in qd.static(range(3))]
            while mask != qd.u64(0):
                block = _lowest_bit(mask)
                mask, rows = mask & (mask - qd.u64(1)), base + block * CANVAS_ROWS
                x, y, transmittance = (
                    queue.canvas[rows + PIXEL_X],
                    queue.canvas[rows + PIXEL_Y],
                    queue.canvas[rows + TRANSMITTANCE],
                )
                u, v = u0 + xy * y + xx * x, v0 + yy * y
                alpha = _alpha(level - v * v - u * u)
                weight = transmittance * alpha
                if qd.static(with_depth):
                    depth = peak_depth(queue.splats, at, left + x, top + y)
                    is_last = qd.min(transmittance - 0.5, alpha) > 0
                    queue.canvas[rows + MEDIAN_DEPTH] = qd.select(is_last, depth, queue.canvas[rows + MEDIAN_DEPTH])
                else:
                    queue.canvas[tape] = alpha
                    tape = tape + 1
                queue.canvas[rows + TRANSMITTANCE] = transmittance - weight
                for k in qd.static(range(3)):
                    queue.canvas[rows + RGB + k] = queue.canvas[rows + RGB + k] + weight * rgb[k]
        while touched != qd.u64(0):
            block = _lowest_bit(touched)
            transmittance = queue.canvas[base + block * CANVAS_ROWS + TRANSMITTANCE]
            is_opaque = lane_sum(transmittance) < LANES * MIN_TRANSMITTANCE
            clear, touched = clear & ~(qd.u64(is_opaque) << block), touched & (touched - qd.u64(1))
    return drawn


@qd.func
def blend_tile_backward(
    queue: TileQueue,
    thread: int,
    tile: int,
    left: int,
    top: int,
    drawn: int,
    splat_grads: Vec16s,
    has_grads: Ints,  # [packets]
    ray_tape: Vec16s,
    in_ray_order: Static,  # whether `reorder_tile` has filled in `ray_tape`
) -> None:
    """Go from front to back again, and add to each drawn splat's row of sums.

    Two threads may add to one splat at the same instant, and lose one tile's part. That is too rare to matter.
    """
    first, base, mask_base, _scratch_base = tile_places(queue, thread, tile)
    for block in range(BLOCKS):
        queue.canvas[base + block * CANVAS_ROWS + TRANSMITTANCE] = qd.Vector.one(qd.f32, LANES)
    tape = base + TAPE
    for n in range(drawn):
        at, mask = queue.entries[first + n] * LANES, queue.masks[mask_base + n]
        u0, v0, xx, xy, yy = _whitening(queue.splats, at, left, top)
        rgb = [queue.splats[at + COLOUR + k] for k in qd.static(range(3))]
        sums = [qd.Vector.zero(qd.f32, LANES) for _ in qd.static(range(NUM_SUMS))]
        while mask != qd.u64(0):
            block = _lowest_bit(mask)
            mask, rows = mask & (mask - qd.u64(1)), base + block * CANVAS_ROWS
            x, y, transmittance = (
                queue.canvas[rows + PIXEL_X],
                queue.canvas[rows + PIXEL_Y],
                queue.canvas[rows + TRANSMITTANCE],
            )
            u, v, alpha = u0 + xy * y + xx * x, v0 + yy * y, queue.canvas[tape]
            weight, grad = transmittance * alpha, [queue.canvas[rows + RGB_GRAD + k] for k in qd.static(range(3))]
            if qd.static(in_ray_order):
                weight = ray_tape[2 * tape]
            own = weight * (grad[0] * rgb[0] + grad[1] * rgb[1] + grad[2] * rgb[2])
            behind = queue.canvas[rows + BEHIND] - own
            if qd.static(in_ray_order):
                behind = ray_tape[2 * tape + 1]
            queue.canvas[rows + TRANSMITTANCE], queue.canvas[rows + BEHIND], tape = (
                transmittance - weight,
                behind,
                tape + 1,
            )
            add_pixel(sums, u, v, alpha, weight, grad, own, behind)
        queue.canvas[base + TAPE + n] = lane_sums(sums)  # this part of the tape has been read
    for n in range(drawn):  # in a loop of their own, the rows' cache misses overlap
        splat = queue.entries[first + n]
        splat_grads[splat] = splat_grads[splat] + queue.canvas[base + TAPE + n]
        has_grads[splat >> 4] = 1

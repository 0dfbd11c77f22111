"""Listing the splats of each tile on a GPU, from front to back, by one sort of all the pairs of a tile and a splat.

A tile is 2×2 windows of the loss, a window is 2×2 blocks, and a block is 4×4 pixels. Each is numbered in that order. A
tile's list is cut into buckets, and each block has a bit mask of the splats in a bucket whose octagons cover it.
"""

from dataclasses import dataclass
from typing import Self

import quadrants as qd
import torch
from torch import Tensor

from ...runtime.kernels import Floats, Ints, Ints2
from ...runtime.simd import LANES
from .binning import tile_span
from .rasteriser import TileGrid
from .screen_space import DEPTH, REACH, X, Y

TILE_SIDE, BLOCKS = 16, 16
WORD_BITS, WORDS = 32, 4  # a bucket's mask has this many words
BUCKET = WORD_BITS * WORDS
MAX_ENTRIES = 200_000_000  # with many more, the kernels' 32-bit indices would overflow


@dataclass(frozen=True)
class TileLists:
    splats: Floats
    entries: Ints  # the splats of all the tiles, in one list
    starts: Ints  # [tiles + 1]: where each tile's entries begin
    first_buckets: Ints  # [tiles + 1]. A tile's last bucket may be empty
    bucket_tiles: Ints
    masks: Ints  # [buckets, WORDS, BLOCKS]

    @classmethod
    def of(cls, splats: Tensor, spans: Tensor, grid: TileGrid) -> Self:
        entries, starts = sort_splats(splats, spans, grid.across, grid.down)
        # One spare bucket for each tile gives their number without another wait for the device.
        buckets = torch.arange(len(entries) // BUCKET + len(starts), dtype=torch.int32, device=starts.device)
        first_buckets = starts // BUCKET + buckets[: len(starts)]
        bucket_tiles = torch.searchsorted(first_buckets[1:-1], buckets[:-1], right=True, out_int32=True)
        masks = starts.new_empty(len(bucket_tiles) * WORDS * BLOCKS)
        lists = cls(splats.view(-1), entries, starts, first_buckets, bucket_tiles, masks)
        _mask_blocks(lists, grid, masks)
        return lists


def sort_splats(splats: Tensor, spans: Tensor, across: int, down: int) -> tuple[Tensor, Tensor]:
    """Return what `bin_splats` does, but with each tile's splats in order of depth."""
    counts = spans.new_empty(len(splats), dtype=torch.int32)
    _count_tiles(spans.view(-1), counts)
    ends = counts.cumsum(0)
    total = int(ends[-1])  # this is a step's only wait for the device
    if total > MAX_ENTRIES:
        raise torch.OutOfMemoryError(f"Out of memory: the splats touch {total:,} tiles in all.")
    if not total:
        return counts.new_zeros(1), counts.new_zeros(across * down + 1)
    owners, keys = torch.repeat_interleave(counts, output_size=total), counts.new_empty(total, 2)
    _write_keys(splats.view(-1), spans.view(-1), ends.int(), owners, across, keys)
    keys, order = keys.view(torch.int64)[:, 0].sort(stable=True)
    first_keys = torch.arange(0, across * down + 1 << 32, 1 << 32, device=keys.device)
    return owners[order], torch.searchsorted(keys, first_keys, out_int32=True)


@qd.kernel(fastcache=True)
def _count_tiles(spans: Floats, counts: Ints) -> None:
    qd.loop_config(block_dim=256)
    for splat in range(counts.shape[0]):
        _left, _top, columns, rows = tile_span(spans, splat)
        counts[splat] = columns * rows


@qd.kernel(fastcache=True)
def _write_keys(splats: Floats, spans: Floats, ends: Ints, owners: Ints, across: int, keys: Ints2) -> None:
    """Write the low and high words of each entry's key. An entry has its own thread, so a huge splat delays none."""
    qd.loop_config(block_dim=256)
    for entry in range(owners.shape[0]):
        splat = owners[entry]
        left, top, columns, _rows = tile_span(spans, splat)
        n = ends[splat] - 1 - entry
        keys[entry, 0] = qd.bit_cast(splats[splat * LANES + DEPTH], qd.i32)  # positive floats are in their bits' order
        keys[entry, 1] = (top + n // columns) * across + left + n % columns


@qd.func
def block_corner(grid: TileGrid, tile: int, block: int) -> tuple:
    """Return the image's column and row of a block's first pixel."""
    x = tile % grid.across * TILE_SIDE + 8 * (block >> 2 & 1) + 4 * (block & 1)
    y = tile // grid.across * TILE_SIDE + 8 * (block >> 3) + 4 * (block >> 1 & 1)
    return x - grid.shift_x, y - grid.shift_y


@qd.func
def first_entry(lists: TileLists, tile: int, bucket: int) -> int:
    return lists.starts[tile] + (bucket - lists.first_buckets[tile]) * BUCKET


@qd.kernel(fastcache=True)
def _mask_blocks(lists: TileLists, grid: TileGrid, masks: Ints) -> None:
    """`masks` is `lists.masks`. A kernel needs a tensor among its own arguments: see `runtime/kernels.py`."""
    qd.loop_config(block_dim=256)
    for thread in range(masks.shape[0]):
        bucket, word = thread // (WORDS * BLOCKS), thread // BLOCKS % WORDS
        tile = lists.bucket_tiles[bucket]
        left, top = block_corner(grid, tile, thread % BLOCKS)
        first, x, y, mask = first_entry(lists, tile, bucket) + word * WORD_BITS, left + 2.0, top + 2.0, 0
        for n in range(qd.min(lists.starts[tile + 1] - first, WORD_BITS)):
            at, gap = lists.entries[first + n] * LANES, -1.0
            right, down = lists.splats[at + X] - x, lists.splats[at + Y] - y
            # These are the distances to the nearest of the block's pixels, along each direction of REACH.
            distances = [abs(right) - 1.5, abs(down) - 1.5, abs(right + down) - 3, abs(right - down) - 3]
            for side in qd.static(range(4)):
                gap = qd.max(gap, distances[side] - lists.splats[at + REACH + side])
            mask = mask | qd.select(gap < 0, 1, 0) << n
        masks[thread] = mask

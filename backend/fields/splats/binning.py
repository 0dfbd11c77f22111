"""Listing the splats that may touch each tile of the image, by a counting sort.

The Gaussians are cut into equal parts, and each part counts and then writes its own share of every tile's list. So no
two threads write to one place, and the lists do not depend on the number of threads.
"""

import quadrants as qd
import torch
from torch import Tensor

from ...runtime.kernels import Floats, Ints, Static
from ...runtime.simd import LANES
from .screen_space import SPAN_BASE, SPAN_COLUMNS, SPAN_X, SPAN_Y
from .tables import cell

PARTS_PER_THREAD = 4  # a camera sees some parts and not others, so smaller ones keep all the threads busy


def bin_splats(spans: Tensor, across: int, down: int) -> tuple[Tensor, Tensor]:
    """Return the splats of all the tiles in one list, and where each tile's begin [tiles + 1], both as int32."""
    parts, tiles = PARTS_PER_THREAD * torch.get_num_threads(), across * down
    cursors, starts = spans.new_empty(parts * tiles, dtype=torch.int32), spans.new_empty(tiles + 1, dtype=torch.int32)
    _visit_tiles(False, spans.view(-1), parts, across, cursors, starts)
    _accumulate(cursors, starts)
    entries = starts.new_empty(max(int(starts[-1]), 1))
    _visit_tiles(True, spans.view(-1), parts, across, cursors, entries)
    return entries, starts


@qd.func
def tile_span(spans: Floats, splat: int) -> tuple:
    """Return the first column and row of a splat's tiles, and the numbers of columns and rows."""
    x, y = int(spans[cell(splat, SPAN_X, SPAN_COLUMNS, True)]), int(spans[cell(splat, SPAN_Y, SPAN_COLUMNS, True)])
    return x & SPAN_BASE - 1, y & SPAN_BASE - 1, x // SPAN_BASE, y // SPAN_BASE


@qd.kernel(fastcache=True)
def _visit_tiles(writes: Static, spans: Floats, parts: int, across: int, cursors: Ints, entries: Ints) -> None:
    """Count each part's splats in each tile or, if this `writes`, list them from where the cursors stand."""
    qd.loop_config(block_dim=1)
    for part in range(parts):
        packets, tiles = spans.shape[0] // (SPAN_COLUMNS * LANES), cursors.shape[0] // parts
        if qd.static(not writes):
            for tile in range(tiles):
                cursors[part * tiles + tile] = 0
        for splat in range(packets * part // parts * LANES, packets * (part + 1) // parts * LANES):
            left, top, columns, rows = tile_span(spans, splat)
            at, column = part * tiles + top * across + left, 0
            for _ in range(columns * rows):  # one loop has fewer mispredicted branches than two
                if qd.static(writes):
                    entries[cursors[at + column]] = splat
                cursors[at + column] = cursors[at + column] + 1
                wraps = column + 1 == columns
                at, column = at + qd.select(wraps, across, 0), qd.select(wraps, 0, column + 1)


@qd.kernel(fastcache=True)
def _accumulate(cursors: Ints, starts: Ints) -> None:
    """Turn the counts into the places at which each part begins to write."""
    for _ in range(1):
        tiles, total = starts.shape[0] - 1, 0
        for tile in range(tiles):
            starts[tile] = total
            for part in range(cursors.shape[0] // tiles):
                count = cursors[part * tiles + tile]
                cursors[part * tiles + tile] = total
                total = total + count
        starts[tiles] = total

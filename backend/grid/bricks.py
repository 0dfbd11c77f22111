"""The grid's layout: which cells are occupied, and which row of a table each vertex has.

Space is cut into blocks of 4×4×4 cells. A block that holds a vertex of an occupied cell owns a brick: 64 consecutive
rows. The index of blocks is small enough to stay in cache, where an index of vertices would not. A cell shares its
row number with its lowest vertex. Brick 0 stands for all empty space.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import quadrants as qd
import torch
from torch import Tensor

from ..hull import Voxels
from ..kernel_types import Bytes, Floats2, Ints, Static

SIDE, BRICK = 4, 64
LONGEST_GAP = 12  # blocks


@dataclass(frozen=True)
class Index:
    """The layout as kernels read it."""

    bricks: Ints  # [blocks]: each block's brick
    gaps: Bytes  # [blocks]: the chessboard distance to the nearest block with an occupied cell
    masks: Ints  # [rows / 32]: a bit for each occupied cell
    blocks_x: int
    blocks_y: int
    blocks_z: int
    low_x: float
    low_y: float
    low_z: float
    cell: float


class Layout:
    def __init__(self, voxels: Voxels) -> None:
        self.low, self.cell = voxels.low, voxels.cell
        # Pad to whole blocks, with at least one empty cell at the top so that every corner exists.
        self.cells = voxels.occupied.shape
        self.blocks = tuple(size // SIDE + 1 for size in self.cells)
        occupied = self._padded(voxels.occupied)
        self.owners = self._by_block(_spread(occupied, upward=True)).any(1).nonzero()[:, 0]
        self.bricks = torch.zeros(int(np.prod(self.blocks)), dtype=torch.int32, device=occupied.device)
        self.bricks[self.owners] = torch.arange(1, len(self.owners) + 1, dtype=torch.int32, device=occupied.device)
        self.rows = (len(self.owners) + 1) * BRICK
        self._occupy(occupied)

    @property
    def voxels(self) -> Voxels:
        x, y, z = self.cells
        return Voxels(self._dense(self.occupied)[:x, :y, :z], self.low, self.cell)

    def used_rows(self) -> Tensor:
        """The rows of the occupied cells' vertices, in an order that depends on those cells alone."""
        return self._by_row(_spread(self._dense(self.occupied), upward=True)).nonzero()[:, 0]

    def positions(self, rows: Tensor) -> Tensor:
        """Where the vertices of `rows` are, as [rows, 3]."""
        _, down, deep = self.blocks
        owners = self.owners
        origins = torch.stack([owners // (down * deep), owners // deep % down, owners % deep], 1).float() * SIDE
        local = torch.cartesian_prod(*[torch.arange(SIDE, dtype=torch.float32, device=rows.device)] * 3)
        return (origins[(rows >> 6) - 1] + local[rows & (BRICK - 1)]).mul_(self.cell).add_(origins.new_tensor(self.low))

    def keep_cells_beside(self, cells: Tensor) -> None:
        """Empty every cell that touches none of `cells` ([rows] bool). Rows keep their numbers."""
        self._occupy(self._dense(self.occupied) & _grown(self._dense(cells)))

    def _occupy(self, occupied: Tensor) -> None:
        self.occupied = self._by_row(occupied)
        bits = torch.arange(32, dtype=torch.int32, device=occupied.device)
        masks = (self.occupied.view(-1, 32).int() << bits).sum(1, dtype=torch.int32)
        reached = (masks.view(-1, 2) != 0).any(1)[self.bricks].view(self.blocks)
        gaps = torch.zeros_like(reached, dtype=torch.uint8)
        for _ in range(LONGEST_GAP):
            gaps += ~reached
            reached = _grown(reached)
        numbers: tuple[Any, ...] = (*self.blocks, *self.low.tolist(), self.cell)
        self.index = Index(self.bricks, gaps.flatten(), masks, *numbers)

    def _padded(self, cells: Tensor) -> Tensor:
        dense = cells.new_zeros([count * SIDE for count in self.blocks])
        dense[: cells.shape[0], : cells.shape[1], : cells.shape[2]] = cells
        return dense

    def _by_block(self, dense: Tensor) -> Tensor:
        """[x, y, z] bool as [blocks, 64]. The four along z move as one word."""
        x, y, z = self.blocks
        words = dense.view(torch.int32).view(x, SIDE, y, SIDE, z).permute(0, 2, 4, 1, 3)
        return words.reshape(-1, SIDE * SIDE).contiguous().view(torch.bool)

    def _by_row(self, dense: Tensor) -> Tensor:
        return torch.cat([dense.new_zeros(1, BRICK), self._by_block(dense)[self.owners]]).flatten()

    def _dense(self, by_row: Tensor) -> Tensor:
        x, y, z = self.blocks
        words = by_row.view(torch.int32).view(-1, SIDE * SIDE)[self.bricks].view(x, y, z, SIDE, SIDE)
        return words.permute(0, 3, 1, 4, 2).reshape(x * SIDE, y * SIDE, z).contiguous().view(torch.bool)


def _spread(flags: Tensor, upward: bool) -> Tensor:
    """From cells to their corners (upward), or from vertices to the cells that they are corners of."""
    for axis, size in enumerate(flags.shape):
        source, flags = flags, flags.clone()
        flags.narrow(axis, int(upward), size - 1).logical_or_(source.narrow(axis, int(not upward), size - 1))
    return flags


def _grown(flags: Tensor) -> Tensor:
    """With all 26 neighbours of each flag."""
    return _spread(_spread(flags, upward=True), upward=False)


@qd.func
def clamped_cell(index: Index, x: float, y: float, z: float) -> tuple:
    """Clamped as integers, so that no input, not even NaN, leads out of bounds."""
    i = qd.max(qd.min(int(x), index.blocks_x * SIDE - 2), 0)
    j = qd.max(qd.min(int(y), index.blocks_y * SIDE - 2), 0)
    k = qd.max(qd.min(int(z), index.blocks_z * SIDE - 2), 0)
    return i, j, k


@qd.func
def block_of(index: Index, i: int, j: int, k: int) -> int:
    return ((i >> 2) * index.blocks_y + (j >> 2)) * index.blocks_z + (k >> 2)


@qd.func
def row_of(index: Index, i: int, j: int, k: int) -> int:
    return (index.bricks[block_of(index, i, j, k)] << 6) + ((i & 3) << 4) + ((j & 3) << 2) + (k & 3)


@qd.func
def is_occupied(index: Index, row: int) -> int:
    return (index.masks[row >> 5] >> (row & 31)) & 1


@qd.func
def corner_row(index: Index, i: int, j: int, k: int, corner: Static) -> int:
    return row_of(index, i + (corner >> 2), j + (corner >> 1 & 1), k + (corner & 1))


@qd.func
def corner_share(u: float, v: float, w: float, corner: Static) -> float:
    """The trilinear weight of a cell's corner, at (u, v, w) within the cell."""
    share_x = u if qd.static(corner & 4) else 1 - u
    share_y = v if qd.static(corner & 2) else 1 - v
    return share_x * share_y * (w if qd.static(corner & 1) else 1 - w)


@qd.kernel
def interpolate(index: Index, table: Floats2, points: Floats2, targets: Ints, out: Floats2, inside: Bytes) -> None:
    """Write the table's value at each point to its target row of `out`, and whether its cell is occupied."""
    qd.loop_config(block_dim=256)
    for point in range(points.shape[0]):
        x = (points[point, 0] - index.low_x) / index.cell
        y = (points[point, 1] - index.low_y) / index.cell
        z = (points[point, 2] - index.low_z) / index.cell
        i, j, k = clamped_cell(index, x, y, z)
        u, v, w = qd.math.clamp(x - i, 0.0, 1.0), qd.math.clamp(y - j, 0.0, 1.0), qd.math.clamp(z - k, 0.0, 1.0)
        within = qd.min(x, y, z) >= 0 and qd.max(x - i, y - j, z - k) <= 1
        inside[point] = qd.cast(qd.select(within, is_occupied(index, row_of(index, i, j, k)), 0), qd.u8)
        rows = qd.Vector([corner_row(index, i, j, k, corner) for corner in qd.static(range(8))])
        for channel in range(table.shape[1]):
            value = 0.0
            for corner in qd.static(range(8)):
                value += corner_share(u, v, w, corner) * table[rows[corner], channel]
            out[targets[point], channel] = value

"""The grid's layout: which cells are occupied, and which row of a table each vertex has.

Space is cut into blocks of 4×4×4 cells. A block that holds a vertex of an occupied cell owns a brick: 64 consecutive
rows. The index of blocks is small enough to stay in cache, where an index of vertices would not. A cell shares its
row number with its lowest vertex. Brick 0 stands for all empty space.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import quadrants as qd
import torch
from torch import Tensor

from ....datasets.cameras import Array
from ...data.visual_hull import VoxelMask
from ...runtime.kernels import Bytes, Ints, vectors
from .bitsets import (
    BIT_STRIDES,
    BRICK,
    SIDE,
    cells_around,
    cells_from,
    corners_of,
    flags_from,
    gaps_between,
    words_from,
)

LONGEST_GAP = 16  # blocks

Eight: Any = qd.types.vector(8, qd.f32)  # a number for each corner of a cell, z counting fastest
Corners: Any = qd.types.vector(8, qd.i32)
CornerRows: Any = vectors(8, qd.i32)


@dataclass(frozen=True)
class Index:
    """The layout as kernels read it."""

    bricks: Ints  # [blocks]: the first row of each block's brick
    gaps: Bytes  # [blocks]: the chessboard distance to the nearest block with an occupied cell
    masks: Ints  # [rows / 32]: a bit for each occupied cell
    reach: CornerRows  # [2 * 64]: for each place in a brick, the steps to its corners' blocks, and then their places
    blocks_x: int
    blocks_y: int
    blocks_z: int
    low_x: float
    low_y: float
    low_z: float
    cell: float
    contracted: int  # whether the grid lies in the contracted space of `contraction.py`


class Layout:
    def __init__(self, cells: Tensor, low: Array, cell: float, contracted: bool) -> None:
        """`cells` are as `cells.py` holds them, and `low` is the corner of the first."""
        self.low, self.cell, self.contracted = low, cell, contracted
        self.owners = corners_of(cells).flatten().nonzero()[:, 0]  # the block of each brick but brick 0
        self.rows = (len(self.owners) + 1) * BRICK
        self.bricks = torch.zeros(cells.numel(), dtype=torch.int32, device=cells.device)
        self.bricks[self.owners] = torch.arange(BRICK, self.rows, BRICK, dtype=torch.int32, device=cells.device)
        self._reach = _reach(cells)
        self._occupy(cells)

    @classmethod
    def of(cls, voxels: VoxelMask, contracted: bool = False) -> Self:
        return cls(cells_from(voxels.occupied), voxels.low, voxels.cell, contracted)

    def used_vertices(self) -> Tensor:
        """A word for each brick: the vertices of the occupied cells."""
        return self._by_brick(corners_of(self.cells))

    def used_rows(self) -> Tensor:
        """Their rows, in an order that depends on those cells alone."""
        return flags_from(self.used_vertices()).nonzero()[:, 0]

    def positions(self, rows: Tensor) -> Tensor:
        """Where the vertices of `rows` are, as [rows, 3]."""
        origins = torch.stack(torch.unravel_index(self.owners, self.cells.shape), 1).float() * SIDE
        local = torch.cartesian_prod(*[torch.arange(SIDE, dtype=torch.float32, device=rows.device)] * 3)
        return (origins[(rows >> 6) - 1] + local[rows & (BRICK - 1)]).mul_(self.cell).add_(origins.new_tensor(self.low))

    def keep_cells_around(self, vertices: Tensor, margin: bool = False) -> None:
        """Empty every cell that has none of `vertices` ([rows] bool) as a corner, or with `margin` touches none such.

        Rows keep their numbers.
        """
        kept = torch.zeros_like(self.cells)
        kept.view(-1)[self.owners] = words_from(vertices)[1:]
        self._occupy(self.cells & cells_around(corners_of(cells_around(kept)) if margin else kept))

    def _occupy(self, cells: Tensor) -> None:
        numbers: tuple[Any, ...] = (*cells.shape, *self.low.tolist(), self.cell, int(self.contracted))
        masks = self._by_brick(cells).view(torch.int32)
        gaps = gaps_between(cells, LONGEST_GAP).flatten()
        self.cells, self.index = cells, Index(self.bricks, gaps, masks, self._reach, *numbers)

    def _by_brick(self, cells: Tensor) -> Tensor:
        return torch.cat([cells.new_zeros(1), cells.flatten()[self.owners]])


def _reach(cells: Tensor) -> Tensor:
    corners = np.indices((SIDE,) * 3).reshape(3, BRICK, 1) + np.indices((2,) * 3).reshape(3, 1, 8)
    _, down, deep = cells.shape
    steps, places = (
        np.tensordot([down * deep, deep, 1], corners // SIDE, 1),
        np.tensordot(BIT_STRIDES, corners % SIDE, 1),
    )
    return torch.tensor(np.vstack([steps, places]), dtype=torch.int32, device=cells.device)


@qd.func
def _clamped(position: float, blocks: int) -> int:
    # As an unsigned integer, so that no input, not even NaN, leads out of bounds.
    return int(qd.min(qd.u32(int(position)), qd.u32(blocks * SIDE - 2)))


@qd.func
def clamped_cell(index: Index, x: float, y: float, z: float) -> tuple:
    return _clamped(x, index.blocks_x), _clamped(y, index.blocks_y), _clamped(z, index.blocks_z)


@qd.func
def block_of(index: Index, i: int, j: int, k: int) -> int:
    return ((i >> 2) * index.blocks_y + (j >> 2)) * index.blocks_z + (k >> 2)


@qd.func
def place_in_brick(i: int, j: int, k: int) -> int:
    return ((i & 3) << 4) + ((j & 3) << 2) + (k & 3)


@qd.func
def has_bit(words: Ints, row: int) -> int:
    return (words[row >> 5] >> (row & 31)) & 1


@qd.func
def is_occupied(index: Index, block: int, place: int) -> int:
    return has_bit(index.masks, index.bricks[block] + place)


@qd.func
def corner_rows(index: Index, block: int, place: int) -> Corners:
    bricks = qd.Vector([index.bricks[block + index.reach[place][corner]] for corner in qd.static(range(8))])
    return bricks + index.reach[BRICK + place]


@qd.func
def corner_shares(u: float, v: float, w: float) -> Eight:
    """The trilinear weights at (u, v, w) within a cell."""
    high_x = Eight(0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0)
    high_y = Eight(0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 1.0, 1.0)
    high_z = Eight(0.0, 1.0, 0.0, 1.0, 0.0, 1.0, 0.0, 1.0)
    along_x, along_y = 1 - high_x + (2 * high_x - 1) * u, 1 - high_y + (2 * high_y - 1) * v
    return along_x * along_y * (1 - high_z + (2 * high_z - 1) * w)

"""The occupancy grid: which voxels are occupied, where their vertices are stored, and how far rays may skip.

Values live on the vertices, which are the voxels' corners. Space is cut into blocks of 4×4×4 voxels. A block that
contains a corner of any occupied voxel is given a brick: 64 consecutive entries in the tables of `voxel_grid.py`. A
vertex's index is the start of its brick plus its local index in the block, and a voxel has the index of its lowest
corner. All other blocks share brick 0, which is empty. This is a two-level sparse grid, like the leaves of OpenVDB. Its
table of blocks is small enough to stay in the cache, where a dense table of vertices would not.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import quadrants as qd
import torch
from torch import Tensor

from ....datasets.cameras import Array
from ...core.voxel_mask import VoxelMask
from ...runtime.kernels import Bytes, Ints
from ...runtime.simd import IVec8, IVec8s, Vec8
from .bitsets import (
    BIT_STRIDES,
    BLOCK_SIDE,
    BLOCK_SIZE,
    bitset_from,
    block_distances,
    corners_of,
    pack_bits,
    unpack_bits,
    voxels_around,
)

MAX_SKIP_DISTANCE = 16  # in blocks


@dataclass(frozen=True)
class KernelOccupancy:
    """An `OccupancyGrid` in the form that kernels take."""

    brick_starts: Ints  # [blocks]: the index of the first vertex of each block's brick
    skip_distance: Bytes  # [blocks]: the Chebyshev distance, in blocks, to the nearest one with an occupied voxel
    occupancy_bits: Ints  # [vertices / 32]: one bit for each voxel, by its index
    corner_offsets: IVec8s  # [2 * 64]: see `_corner_offsets`
    blocks_x: int
    blocks_y: int
    blocks_z: int
    low_x: float
    low_y: float
    low_z: float
    voxel_size: float
    contracted: int


class OccupancyGrid:
    def __init__(self, voxel_bits: Tensor, low: Array, voxel_size: float, contracted: bool) -> None:
        """`voxel_bits` is the bitset of the occupied voxels. It has one word for each block, so its shape is in blocks.

        `low` is the grid's lowest corner. If `contracted`, the grid lies in the contracted space of
        `core/contraction.py`.
        """
        self.low, self.voxel_size, self.contracted = low, voxel_size, contracted
        self.brick_blocks = corners_of(voxel_bits).flatten().nonzero()[:, 0]  # the block of each brick, from brick 1 on
        self.num_vertices = (len(self.brick_blocks) + 1) * BLOCK_SIZE  # allocated, of which not all are in use
        self.brick_starts = torch.zeros(voxel_bits.numel(), dtype=torch.int32, device=voxel_bits.device)
        self.brick_starts[self.brick_blocks] = torch.arange(
            BLOCK_SIZE, self.num_vertices, BLOCK_SIZE, dtype=torch.int32, device=voxel_bits.device
        )
        self._corner_offsets = _corner_offsets(voxel_bits)
        self._set_voxels(voxel_bits)

    @classmethod
    def from_mask(cls, mask: VoxelMask, contracted: bool = False) -> Self:
        return cls(bitset_from(mask.occupied), mask.low, mask.voxel_size, contracted)

    def active_vertex_bits(self) -> Tensor:
        """Return one word for each brick, with a bit for each active vertex. These are the occupied voxels' corners."""
        return self._words_by_brick(corners_of(self.voxel_bits))

    def active_vertices(self) -> Tensor:
        """Return the indices of the active vertices. Their order depends only on which voxels are occupied."""
        return unpack_bits(self.active_vertex_bits()).nonzero()[:, 0]

    def vertex_positions(self, vertices: Tensor) -> Tensor:
        """Return the positions [n, 3] of the vertices with these indices."""
        origins = torch.stack(torch.unravel_index(self.brick_blocks, self.voxel_bits.shape), 1).float() * BLOCK_SIDE
        local = torch.cartesian_prod(*[torch.arange(BLOCK_SIDE, dtype=torch.float32, device=vertices.device)] * 3)
        in_voxels = origins[(vertices >> 6) - 1] + local[vertices & (BLOCK_SIZE - 1)]
        return in_voxels.mul_(self.voxel_size).add_(origins.new_tensor(self.low))

    def prune(self, kept_vertices: Tensor, dilate: bool = False) -> None:
        """Empty each voxel that has none of `kept_vertices` ([num_vertices] bool) as a corner.

        With `dilate`, the neighbours of the remaining voxels stay too. No brick is freed, so all indices stay valid.
        """
        kept = torch.zeros_like(self.voxel_bits)
        kept.view(-1)[self.brick_blocks] = pack_bits(kept_vertices)[1:]
        self._set_voxels(self.voxel_bits & voxels_around(corners_of(voxels_around(kept)) if dilate else kept))

    def _set_voxels(self, voxel_bits: Tensor) -> None:
        geometry: tuple[Any, ...] = (*voxel_bits.shape, *self.low.tolist(), self.voxel_size, int(self.contracted))
        skip_distance = block_distances(voxel_bits, MAX_SKIP_DISTANCE).flatten()
        occupancy_bits = self._words_by_brick(voxel_bits).view(torch.int32)
        self.voxel_bits = voxel_bits
        self.for_kernels = KernelOccupancy(
            self.brick_starts, skip_distance, occupancy_bits, self._corner_offsets, *geometry
        )

    def _words_by_brick(self, bitset: Tensor) -> Tensor:
        return torch.cat([bitset.new_zeros(1), bitset.flatten()[self.brick_blocks]])


def _corner_offsets(voxel_bits: Tensor) -> Tensor:
    """Tabulate where the eight corners of a voxel are stored, since some may lie in neighbouring blocks.

    For the voxel with local index n, row n holds what to add to its block's number to get each corner's block, and row
    64 + n holds each corner's local index there.
    """
    corners = np.indices((BLOCK_SIDE,) * 3).reshape(3, BLOCK_SIZE, 1) + np.indices((2,) * 3).reshape(3, 1, 8)
    _, blocks_y, blocks_z = voxel_bits.shape
    block_offsets = np.tensordot([blocks_y * blocks_z, blocks_z, 1], corners // BLOCK_SIDE, 1)
    local_indices = np.tensordot(BIT_STRIDES, corners % BLOCK_SIDE, 1)
    return torch.tensor(np.vstack([block_offsets, local_indices]), dtype=torch.int32, device=voxel_bits.device)


@qd.func
def _clamped_coordinate(position: float, blocks: int) -> int:
    # The comparison is unsigned, so that no input, not even NaN, leads out of bounds.
    return int(qd.min(qd.u32(int(position)), qd.u32(blocks * BLOCK_SIDE - 2)))


@qd.func
def voxel_at(occupancy: KernelOccupancy, x: float, y: float, z: float) -> tuple:
    """Return the (i, j, k) of the voxel at a position in voxel units. It is always within the grid."""
    i, j = _clamped_coordinate(x, occupancy.blocks_x), _clamped_coordinate(y, occupancy.blocks_y)
    return i, j, _clamped_coordinate(z, occupancy.blocks_z)


@qd.func
def block_of(occupancy: KernelOccupancy, i: int, j: int, k: int) -> int:
    return ((i >> 2) * occupancy.blocks_y + (j >> 2)) * occupancy.blocks_z + (k >> 2)


@qd.func
def local_index(i: int, j: int, k: int) -> int:
    return ((i & 3) << 4) + ((j & 3) << 2) + (k & 3)


@qd.func
def get_bit(words: Ints, number: int) -> int:
    return (words[number >> 5] >> (number & 31)) & 1


@qd.func
def is_occupied(occupancy: KernelOccupancy, block: int, local: int) -> int:
    return get_bit(occupancy.occupancy_bits, occupancy.brick_starts[block] + local)


@qd.func
def corner_vertices(occupancy: KernelOccupancy, block: int, local: int) -> IVec8:
    """Return the vertex indices of a voxel's eight corners. z varies fastest among them."""
    starts = qd.Vector(
        [occupancy.brick_starts[block + occupancy.corner_offsets[local][c]] for c in qd.static(range(8))]
    )
    return starts + occupancy.corner_offsets[BLOCK_SIZE + local]


@qd.func
def trilinear_weights(u: float, v: float, w: float) -> Vec8:
    """Return the weights of a voxel's corners at (u, v, w) within it."""
    high_x = Vec8(0.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 1.0)
    high_y = Vec8(0.0, 0.0, 1.0, 1.0, 0.0, 0.0, 1.0, 1.0)
    high_z = Vec8(0.0, 1.0, 0.0, 1.0, 0.0, 1.0, 0.0, 1.0)
    along_x, along_y = 1 - high_x + (2 * high_x - 1) * u, 1 - high_y + (2 * high_y - 1) * v
    return along_x * along_y * (1 - high_z + (2 * high_z - 1) * w)

"""The sparse voxel grid: the values on an occupancy grid's vertices, their interpolation, and upsampling."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import quadrants as qd
import torch
from torch import Tensor

from ...core.contraction import contract, region_normal
from ...core.voxel_mask import occupied_range
from ...runtime.kernels import Floats, Floats2, Ints, Ints2
from ...runtime.simd import LANES, Vec16s
from .bitsets import BLOCK_SIDE, BLOCK_SIZE
from .occupancy import (
    KernelOccupancy,
    OccupancyGrid,
    block_of,
    corner_vertices,
    get_bit,
    is_occupied,
    local_index,
    trilinear_weights,
    voxel_at,
)
from .simd import SPARE_LANE, gather_corners, interpolate_features, with_spare_lane

EMPTY_LOG_DENSITY = -4.0  # of the vertices that are not active. Only resampling at the grid's edge reads them


@dataclass(frozen=True)
class VoxelGrid:
    """Each table has an entry for each vertex. Density is the exponential of the interpolated `log_density`."""

    occupancy: OccupancyGrid
    log_density: Tensor  # [vertices]
    density_moments: Tensor  # [vertices]: RMSProp's second moments
    accumulated_weight: Tensor  # [vertices]: the rendering weight of recent training samples nearest to each vertex
    features: Tensor  # [vertices, LANES], with RMSProp's moment in the spare lane. A grid of density alone has one row

    @classmethod
    def empty(cls, occupancy: OccupancyGrid, with_features: bool = True) -> Self:
        log_density = torch.full((occupancy.num_vertices,), EMPTY_LOG_DENSITY, device=occupancy.voxel_bits.device)
        features = log_density.new_zeros(occupancy.num_vertices if with_features else 1, LANES)
        return cls(occupancy, log_density, torch.zeros_like(log_density), torch.zeros_like(log_density), features)

    def resampled(self, occupancy: OccupancyGrid) -> Self:
        """Interpolate all the tables onto the vertices of another occupancy grid."""
        new = self.empty(occupancy)
        if len(occupancy.brick_blocks):
            _resample(
                *(
                    self.occupancy.for_kernels,
                    self.log_density,
                    self.density_moments,
                    self.accumulated_weight,
                    self.features,
                ),
                *(occupancy.for_kernels, new.log_density, new.density_moments, new.accumulated_weight, new.features),
                *(occupancy.brick_blocks.int(), occupancy.active_vertex_bits().view(torch.int32)),
            )
        return new

    def is_finite(self) -> bool:
        return bool((self.log_density.sum() + self.features.sum()).isfinite())

    def density(self, points: Tensor) -> Tensor:
        """Return the density at `points` [n, 3], which are not contracted. It is 0 outside the occupied voxels."""
        density = points.new_empty(len(points))
        if len(points):
            _density(self.occupancy.for_kernels, self.log_density, points.contiguous(), density)
        return density


def upsampled(occupancy: OccupancyGrid, voxel_size: float) -> OccupancyGrid:
    """Cover the occupied space with smaller voxels, in a box that is cropped to it. It must not be empty."""
    first, last = occupied_range(occupancy.voxel_bits != 0)  # in blocks
    ratio = voxel_size / occupancy.voxel_size
    blocks = np.ceil((last + 1 - first) * BLOCK_SIDE / ratio).astype(int) // BLOCK_SIDE + 1
    voxels, start = occupancy.voxel_bits.new_empty(blocks.tolist()), first * BLOCK_SIDE
    _upsample(occupancy.for_kernels, *start.tolist(), ratio, *voxels.shape[1:], voxels.view(-1, 1).view(torch.int32))
    return OccupancyGrid(voxels, occupancy.low + start * occupancy.voxel_size, voxel_size, occupancy.contracted)


@qd.func
def _locate(occupancy: KernelOccupancy, x: float, y: float, z: float) -> tuple:
    """Return the corners' vertex indices and trilinear weights at a point, and whether its voxel is occupied."""
    size = occupancy.voxel_size
    x, y, z = (x - occupancy.low_x) / size, (y - occupancy.low_y) / size, (z - occupancy.low_z) / size
    i, j, k = voxel_at(occupancy, x, y, z)
    u, v, w = qd.math.clamp(x - i, 0.0, 1.0), qd.math.clamp(y - j, 0.0, 1.0), qd.math.clamp(z - k, 0.0, 1.0)
    inside = qd.min(x, y, z) >= 0 and qd.max(x - i, y - j, z - k) <= 1
    block, local = block_of(occupancy, i, j, k), local_index(i, j, k)
    occupied = qd.select(inside, is_occupied(occupancy, block, local), 0)
    return corner_vertices(occupancy, block, local), trilinear_weights(u, v, w), occupied


@qd.kernel(fastcache=True)
def _density(occupancy: KernelOccupancy, log_density: Floats, points: Floats2, density: Floats) -> None:
    qd.loop_config(block_dim=256)
    for point in range(points.shape[0]):
        # The grid's density is per unit of contracted length. Contraction shrinks lengths by `scale` sideways and by
        # its square radially. This uses the sideways factor, so it is approximate outside the inner cube.
        x, y, z, scale = points[point, 0], points[point, 1], points[point, 2], 1.0
        if occupancy.contracted:
            normal_x, normal_y, normal_z = region_normal(x, y, z)
            x, y, z, scale = contract(x, y, z, normal_x, normal_y, normal_z)
        vertices, weights, occupied = _locate(occupancy, x, y, z)
        density[point] = 0.0
        if occupied:
            density[point] = scale * qd.exp(qd.min(weights.dot(gather_corners(log_density, vertices)), 20.0))


@qd.kernel(fastcache=True)
def _upsample(
    old: KernelOccupancy, x0: int, y0: int, z0: int, ratio: float, blocks_y: int, blocks_z: int, half_words: Ints2
) -> None:
    """Occupy each new voxel whose centre lies in an occupied old one. The new bitset is written 32 bits at a time.

    The new grid starts at the old voxel (x0, y0, z0), and its voxels are `ratio` times as large.
    """
    qd.loop_config(block_dim=256)
    for block in range(half_words.shape[0]):
        x = x0 + (block // (blocks_y * blocks_z) * BLOCK_SIDE + 0.5) * ratio
        y = y0 + (block // blocks_z % blocks_y * BLOCK_SIDE + 0.5) * ratio
        z = z0 + (block % blocks_z * BLOCK_SIDE + 0.5) * ratio
        i, j, k = voxel_at(old, x, y, z)
        may_be_occupied = old.skip_distance[block_of(old, i, j, k)] <= 1
        for half in range(2):
            word = 0
            for bit in range(qd.select(may_be_occupied, 32, 0)):
                u, v, w = x + (2 * half + (bit >> 4)) * ratio, y + (bit >> 2 & 3) * ratio, z + (bit & 3) * ratio
                i, j, k = voxel_at(old, u, v, w)
                if qd.max(u - i, v - j, w - k) < 1:  # or else the centre is beyond the old grid
                    word |= is_occupied(old, block_of(old, i, j, k), local_index(i, j, k)) << bit
            half_words[block, half] = word


@qd.kernel(fastcache=True)
def _resample(
    old: KernelOccupancy,
    old_log_density: Floats,
    old_moments: Floats,
    old_accumulated_weight: Floats,
    old_features: Vec16s,
    new: KernelOccupancy,
    log_density: Floats,
    moments: Floats,
    accumulated_weight: Floats,
    features: Vec16s,
    brick_blocks: Ints,
    active_bits: Ints,
) -> None:
    qd.loop_config(block_dim=256)
    for vertex in range(BLOCK_SIZE, log_density.shape[0]):
        if get_bit(active_bits, vertex):
            block, size = brick_blocks[(vertex >> 6) - 1], new.voxel_size
            x = new.low_x + (block // (new.blocks_y * new.blocks_z) * BLOCK_SIDE + (vertex >> 4 & 3)) * size
            y = new.low_y + (block // new.blocks_z % new.blocks_y * BLOCK_SIDE + (vertex >> 2 & 3)) * size
            z = new.low_z + (block % new.blocks_z * BLOCK_SIDE + (vertex & 3)) * size
            # A vertex just below the old grid takes the value at its edge.
            corners, weights, _ = _locate(old, qd.max(x, old.low_x), qd.max(y, old.low_y), qd.max(z, old.low_z))
            # A smaller voxel meets fewer rays, so its running sums shrink with its area. They shrink by a further 4 to
            # lengthen the next steps, which lets the new vertices move apart.
            scale = (size / old.voxel_size) ** 2 / 4
            log_density[vertex] = weights.dot(gather_corners(old_log_density, corners))
            moments[vertex] = weights.dot(gather_corners(old_moments, corners)) * scale
            accumulated_weight[vertex] = weights.dot(gather_corners(old_accumulated_weight, corners)) * scale
            feature = interpolate_features(old_features, corners, weights)
            features[vertex] = with_spare_lane(feature, feature[SPARE_LANE] * scale)

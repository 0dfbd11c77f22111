"""Baking the MLPs' own density into a proposal grid, for networks that were trained without one."""

import numpy as np
import torch

from ...core.scene_space import SceneSpace
from ...core.voxel_mask import VoxelMask
from ...runtime.events import Job, ProgressCounter
from ..grid.occupancy import OccupancyGrid
from ..grid.voxel_grid import VoxelGrid, upsampled
from .model import CoarseAndFine

COARSE_RESOLUTION = 128  # voxels along the bounding box's longest side
OCCUPANCY_THRESHOLD = 0.1  # a density up to this counts as empty
MIN_OCCUPIED_DENSITY = 2.0  # the baked density is at least this, so marching drops no step in an occupied voxel
CHUNK_POINTS = 1 << 14


@torch.no_grad()
def bake_proposal_grid(model: CoarseAndFine, space: SceneSpace, device: torch.device) -> Job[VoxelGrid]:
    """Find the occupied voxels of a coarse grid, then sample those and their neighbours at twice the resolution."""
    low, high = np.array(space.low), np.array(space.high)
    voxel_size = float((high - low).max()) / COARSE_RESOLUTION
    coarse = yield from _bake(
        model, OccupancyGrid.from_mask(VoxelMask.full(low, high, voxel_size, device)), "Finding the surface"
    )
    if not coarse.occupancy.voxel_bits.any():
        return coarse
    return (yield from _bake(model, upsampled(coarse.occupancy, voxel_size / 2), "Refining the surface"))


def _bake(model: CoarseAndFine, occupancy: OccupancyGrid, stage: str) -> Job[VoxelGrid]:
    """Store the model's density at each active vertex, and prune the voxels that are not near an occupied one."""
    grid = VoxelGrid.empty(occupancy, with_features=False)
    is_occupied = torch.zeros_like(grid.log_density, dtype=torch.bool)
    active = occupancy.active_vertices()
    vertex_chunks = active.split(CHUNK_POINTS)
    position_chunks = occupancy.vertex_positions(active).split(CHUNK_POINTS)
    counter = ProgressCounter(stage, len(vertex_chunks))
    for vertices, positions in zip(vertex_chunks, position_chunks, strict=True):
        density = model.density(positions)
        grid.log_density[vertices] = density.clamp_min(MIN_OCCUPIED_DENSITY).log()
        is_occupied[vertices] = density > OCCUPANCY_THRESHOLD
        yield counter.advance()
    occupancy.prune(is_occupied, dilate=True)
    return grid

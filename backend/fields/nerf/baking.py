"""A guide for networks that were trained without one, from their own density."""

import numpy as np
import torch

from ...core.scene_space import SceneSpace
from ...core.voxel_mask import VoxelMask
from ...runtime.events import Job, ProgressCounter
from ..grid.occupancy import OccupancyGrid
from ..grid.voxel_grid import VoxelGrid, subdivided
from .model import CoarseAndFine

SEARCH_CELLS = 128  # along the box's longest side
FAINTEST = 0.1  # density that counts as empty
FLOOR = 2.0  # the least that the guide has in an occupied cell, so that it never drops a step there
POINTS_AT_ONCE = 1 << 14


@torch.no_grad()
def bake_proposal_grid(model: CoarseAndFine, space: SceneSpace, device: torch.device) -> Job[VoxelGrid]:
    """Find the occupied cells on a coarse lattice, then sample those and their neighbours twice as finely."""
    low, high = np.array(space.low), np.array(space.high)
    voxel_size = float((high - low).max()) / SEARCH_CELLS
    rough = yield from _bake(
        model, OccupancyGrid.from_mask(VoxelMask.full(low, high, voxel_size, device)), "Finding the surface"
    )
    if not rough.occupancy.voxels.any():
        return rough
    return (yield from _bake(model, subdivided(rough.occupancy, voxel_size / 2), "Refining the surface"))


def _bake(model: CoarseAndFine, occupancy: OccupancyGrid, stage: str) -> Job[VoxelGrid]:
    grid = VoxelGrid.empty(occupancy, with_features=False)
    dense = torch.zeros_like(grid.log_density, dtype=torch.bool)
    used = occupancy.active_vertices()
    parts, points = used.split(POINTS_AT_ONCE), occupancy.vertex_positions(used).split(POINTS_AT_ONCE)
    counter = ProgressCounter(stage, len(parts))
    for vertices, some in zip(parts, points, strict=True):
        density = model.density(some)
        grid.log_density[vertices], dense[vertices] = density.clamp_min(FLOOR).log(), density > FAINTEST
        yield counter.advance()
    occupancy.prune(dense, dilate=True)
    return grid

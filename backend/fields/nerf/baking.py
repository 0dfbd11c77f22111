"""A guide for networks that were trained without one, from their own density."""

import numpy as np
import torch

from ...core.scene_space import SceneSpace
from ...data.visual_hull import VoxelMask
from ...runtime.events import Job, ProgressCounter
from ..grid.occupancy import Layout
from ..grid.voxel_grid import Volume, refined
from .model import CoarseAndFine

SEARCH_CELLS = 128  # along the box's longest side
FAINTEST = 0.1  # density that counts as empty
FLOOR = 2.0  # the least that the guide has in an occupied cell, so that it never drops a step there
POINTS_AT_ONCE = 1 << 14


@torch.no_grad()
def bake_guide(model: CoarseAndFine, space: SceneSpace, device: torch.device) -> Job[Volume]:
    """Find the occupied cells on a coarse lattice, then sample those and their neighbours twice as finely."""
    low, high = np.array(space.low), np.array(space.high)
    cell = float((high - low).max()) / SEARCH_CELLS
    rough = yield from _bake(model, Layout.of(VoxelMask.filling(low, high, cell, device)), "Finding the surface")
    if not rough.layout.cells.any():
        return rough
    return (yield from _bake(model, refined(rough.layout, cell / 2), "Refining the surface"))


def _bake(model: CoarseAndFine, layout: Layout, stage: str) -> Job[Volume]:
    volume = Volume.empty(layout, with_features=False)
    dense = torch.zeros_like(volume.log_density, dtype=torch.bool)
    used = layout.used_rows()
    parts, points = used.split(POINTS_AT_ONCE), layout.positions(used).split(POINTS_AT_ONCE)
    counter = ProgressCounter(stage, len(parts))
    for rows, some in zip(parts, points, strict=True):
        density = model.density(some)
        volume.log_density[rows], dense[rows] = density.clamp_min(FLOOR).log(), density > FAINTEST
        yield counter.advance()
    layout.keep_cells_around(dense, margin=True)
    return volume

"""A guide for networks that were trained without one, from their own density."""

import numpy as np
import torch

from ..events import Job, Tally
from ..grid.bricks import Layout
from ..grid.volume import Volume, regridded
from ..hull import Voxels
from ..space import SceneSpace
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
    shape = np.ceil((high - low) / cell).astype(int).tolist()
    voxels = Voxels(torch.ones(shape, dtype=torch.bool, device=device), low, cell)
    for stage in ("Finding the surface", "Refining the surface"):
        volume = Volume.empty(Layout(voxels), with_features=False)
        layout, dense = volume.layout, torch.zeros_like(volume.layout.occupied)
        parts = layout.used_rows().split(POINTS_AT_ONCE)
        points = layout.positions(torch.cat(parts)).split(POINTS_AT_ONCE)
        tally = Tally(stage, len(parts))
        for rows, some in zip(parts, points, strict=True):
            density = model.density(some)
            volume.log_density[rows], dense[rows] = density.clamp_min(FLOOR).log(), density > FAINTEST
            yield tally.advance()
        layout.keep_cells_beside(dense)
        voxels = regridded(layout.voxels, cell / 2)
    return volume

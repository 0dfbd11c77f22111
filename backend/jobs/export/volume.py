"""The density and colour grids of an exported volume."""

import numpy as np
from scipy import ndimage

from ....datasets.cameras import Array, scale_of
from ...io.srgb import SRGB_TO_LINEAR
from .coloured_mesh import ColouredMesh
from .density_grid import DensityGrid
from .vdb import VdbGrid

MIN_DENSITY_FRACTION = 0.2  # of the isosurface level. A lower density is haze, and is left out
MAX_OPTICAL_DEPTH = 4.0  # such a voxel stops 98% of the light, and a denser one would only swell when interpolated
MAX_SURFACE_DISTANCE = 3  # in voxels. Density that lies farther from the mesh is a floater, or is hidden


def volume_grids(
    grid: DensityGrid, iso_level: float, coloured: ColouredMesh, field_to_scene: Array
) -> dict[str, VdbGrid]:
    """Return the grids `density` and `color` of the voxels near the mesh.

    The density is per scene unit. The colour is linear, and comes from the nearest vertex.
    """
    on_surface = np.zeros(grid.density.shape, bool)
    on_surface[tuple(((coloured.mesh.vertices - grid.low) / grid.spacing).round().astype(int).T)] = True
    near_surface = ndimage.maximum_filter(on_surface, 2 * MAX_SURFACE_DISTANCE + 1)
    active = near_surface & (grid.density > MIN_DENSITY_FRACTION * iso_level)
    density = np.minimum(grid.density[active], MAX_OPTICAL_DEPTH / grid.spacing) / scale_of(field_to_scene)
    # The colour reaches one voxel beyond the density, so that the edges are not interpolated towards black.
    colour_voxels = np.argwhere(ndimage.maximum_filter(active, 3))
    colours = coloured.nearest_colours((grid.low + colour_voxels * grid.spacing).astype(np.float32))
    return {"density": VdbGrid(np.argwhere(active), density), "color": VdbGrid(colour_voxels, SRGB_TO_LINEAR[colours])}

"""The density and colour of a lattice as a volume."""

import numpy as np
from scipy import ndimage

from ....datasets.cameras import Array, scale_of
from ...io.srgb import LINEAR
from .density_grid import DensityGrid
from .shapes import Shape
from .vdb import Grid

FAINTEST = 0.2  # of the surface's density; anything thinner is haze
THICKEST = 4.0  # one voxel stops 98% of the light. Denser ones would only swell when interpolated
REACH = 3  # in voxels from the surface; what lies farther is a floater, or hidden


def volume_grids(lattice: DensityGrid, level: float, shape: Shape, to_scene: Array) -> dict[str, Grid]:
    """`density` is per scene unit. `color` is linear, and is that of the nearest surface."""
    near = np.zeros(lattice.density.shape, bool)
    near[tuple(((shape.surface.vertices - lattice.low) / lattice.spacing).round().astype(int).T)] = True
    filled = ndimage.maximum_filter(near, 2 * REACH + 1) & (lattice.density > FAINTEST * level)
    density = np.minimum(lattice.density[filled], THICKEST / lattice.spacing) / scale_of(to_scene)
    coloured = np.argwhere(ndimage.maximum_filter(filled, 3))  # or edges would be interpolated towards black
    colours = shape.colours_near((lattice.low + coloured * lattice.spacing).astype(np.float32))
    return {"density": Grid(np.argwhere(filled), density), "color": Grid(coloured, LINEAR[colours])}

"""A triangle mesh from marching cubes, and the removal of its floaters and hidden parts by connected components."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components
from skimage.measure import marching_cubes

from .density_grid import DensityGrid

Floats = NDArray[np.float32]
Bools = NDArray[np.bool_]

# A connected component is a floater if it has too few visible vertices by either of these measures.
MIN_COMPONENT_FRACTION = 3e-4  # of all the visible vertices
MIN_COMPONENT_VERTICES = 48  # a blob that is three samples wide has about this many, at any resolution
MIN_VISIBLE_FRACTION = 0.02  # of a component's own vertices. With fewer, it only shows through holes in another
MAX_CREVICE_FRACTION = 0.01  # of all the visible vertices. A hidden patch that is smaller is a crevice, and is kept
MARGIN_RINGS = 2  # rings of hidden vertices that are kept around the visible ones


@dataclass(frozen=True)
class Mesh:
    vertices: Floats  # [vertices, 3], in the field's coordinates
    faces: NDArray[np.int32]  # [faces, 3], anticlockwise from outside

    @classmethod
    def isosurface(cls, grid: DensityGrid, iso_level: float) -> Self:
        """Run marching cubes on the blurred density. The mesh is empty if that never exceeds `iso_level`."""
        # Blurring closes the pits of a noisy field. The clip stops a very dense wall from swelling as it is blurred.
        blurred = ndimage.gaussian_filter(np.minimum(grid.density, np.float32(5 * iso_level)), 0.8, radius=2)
        if not blurred.max() > iso_level:
            return cls(np.empty((0, 3), np.float32), np.empty((0, 3), np.int32))
        vertices, faces, _, _ = marching_cubes(blurred, iso_level, gradient_direction="ascent")
        return cls((grid.low + vertices * grid.spacing).astype(np.float32), faces)

    def adjacency(self) -> sparse.csr_array:
        """Return the adjacency matrix [vertices, vertices].

        It is symmetric for a closed mesh, whose faces hold each edge once in each direction.
        """
        starts, ends = self.faces.ravel(), np.roll(self.faces, 1, 1).ravel()
        return sparse.csr_array((np.ones(len(starts), np.float32), (starts, ends)), (len(self.vertices),) * 2)

    def area_weighted_normals(self) -> Floats:
        """Return each face's outward normal [faces, 3], whose length is the face's area."""
        first, second, third = (self.vertices[corner] for corner in self.faces.T)
        return (np.cross(second - first, third - first) / 2).astype(np.float32, copy=False)

    def smooth_normals(self, adjacency: sparse.csr_array) -> Floats:
        """Return unit vertex normals [vertices, 3], after a few rounds of Laplacian smoothing."""
        count = len(self.vertices)
        # Each face adds its normal to its first corner only, since the smoothing spreads it to the others.
        sums = [np.bincount(self.faces[:, 0], axis, count) for axis in self.area_weighted_normals().T]
        normals = np.stack(sums, 1).astype(np.float32)
        for _ in range(5):
            normals = adjacency @ normals / np.float32(6)  # a vertex has six neighbours on average
        return normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)

    def submesh(self, keep: Bools) -> tuple[Self, Bools]:
        """Return the mesh of the faces whose corners are all in `keep`, and a mask of the vertices that it uses."""
        faces = self.faces[keep[self.faces].all(1)]
        used = np.bincount(faces.ravel(), minlength=len(keep)) > 0
        return type(self)(self.vertices[used], (np.cumsum(used, dtype=np.int32) - 1)[faces]), used


def vertices_to_keep(adjacency: sparse.csr_array, visible: Bools, closed: bool) -> Bools:
    """Return a mask of the vertices that leaves out floaters and inner shells.

    Unless `closed` is set, it also leaves out large hidden patches, such as the inside of an open shell.
    """
    keep = np.ones_like(visible)
    if not closed:
        keep = visible
        for _ in range(MARGIN_RINGS):
            keep = keep | (adjacency @ keep.astype(np.float32) > 0)
        keep = keep | (_count_in_component(adjacency, ~keep, ~keep) < MAX_CREVICE_FRACTION * visible.sum())
    visible_count = _count_in_component(adjacency, keep, visible)
    # The cap stops the most visible component from counting as a floater, however small it is.
    floater_size = min(max(MIN_COMPONENT_FRACTION * visible.sum(), MIN_COMPONENT_VERTICES), visible_count.max() / 2)
    required = np.maximum(floater_size, MIN_VISIBLE_FRACTION * _count_in_component(adjacency, keep, keep))
    return keep & (visible_count > required)


def _count_in_component(adjacency: sparse.csr_array, subset: Bools, counted: Bools) -> NDArray[np.float64]:
    """Return, for each vertex, how many `counted` vertices its connected component has.

    The components are those of the vertices in `subset`. Every other vertex gets 0.
    """
    _, labels = connected_components(adjacency[subset][:, subset], connection="strong")
    counts = np.zeros(len(subset))
    counts[subset] = np.bincount(labels, counted[subset])[labels]
    return counts

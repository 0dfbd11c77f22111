"""A triangle mesh of a lattice's density, and its connected parts."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components
from skimage.measure import marching_cubes

from .density_grid import DensityGrid

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]

SMALLEST_PART = 3e-4  # of all that is seen; anything smaller is a floater
SPECK = 48  # vertices: about those of a blob that is three samples wide, which is a floater at any resolution
LARGEST_GAP = 0.01  # of all that is seen; a hidden patch up to this size is a crevice, and stays
SEEN_SHARE = 0.02  # a part that is seen less than this only peeps through another's flaws
RIM = 2  # rings of vertices that are kept beyond the last seen one


@dataclass(frozen=True)
class Surface:
    vertices: Floats  # [vertices, 3]
    faces: NDArray[np.int32]  # [faces, 3], anticlockwise from outside

    @classmethod
    def of(cls, lattice: DensityGrid, level: float) -> Self:
        # Blurring closes the pits of a noisy field. The clip stops a very dense wall from swelling as it is blurred.
        solidity = ndimage.gaussian_filter(np.minimum(lattice.density, np.float32(5 * level)), 0.8, radius=2)
        if not solidity.max() > level:
            return cls(np.empty((0, 3), np.float32), np.empty((0, 3), np.int32))
        vertices, faces, _, _ = marching_cubes(solidity, level, gradient_direction="ascent")
        return cls((lattice.low + vertices * lattice.spacing).astype(np.float32), faces)

    def neighbours(self) -> sparse.csr_array:
        """[vertices, vertices]. A closed surface has each edge once in each direction, so this is symmetric."""
        starts, ends = self.faces.ravel(), np.roll(self.faces, 1, 1).ravel()
        return sparse.csr_array((np.ones(len(starts), np.float32), (starts, ends)), (len(self.vertices),) * 2)

    def face_areas(self) -> Floats:
        """[faces, 3]: each face's outward normal, as long as its area."""
        first, second, third = (self.vertices[corner] for corner in self.faces.T)
        return np.cross(second - first, third - first) / 2

    def smooth_normals(self, neighbours: sparse.csr_array) -> Floats:
        count = len(self.vertices)
        sums = [np.bincount(self.faces[:, 0], axis, count) for axis in self.face_areas().T]
        normals = np.stack(sums, 1).astype(np.float32)
        for _ in range(5):
            normals = neighbours @ normals / np.float32(6)
        return normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30)

    def part(self, kept: Flags) -> tuple[Self, Flags]:
        """The faces whose corners are all kept, and which vertices those use."""
        faces = self.faces[kept[self.faces].all(1)]
        used = np.bincount(faces.ravel(), minlength=len(kept)) > 0
        return type(self)(self.vertices[used], (np.cumsum(used, dtype=np.int32) - 1)[faces]), used


def wanted_vertices(neighbours: sparse.csr_array, seen: Flags, closed: bool) -> Flags:
    """Not floaters or inner shells. Unless `closed`, nor large unseen patches, like the inside of an open shell."""
    kept = np.ones_like(seen)
    if not closed:
        kept = seen
        for _ in range(RIM):
            kept = kept | (neighbours @ kept.astype(np.float32) > 0)
        kept = kept | (_part_sums(neighbours, ~kept, ~kept) < LARGEST_GAP * seen.sum())
    seen_in_part = _part_sums(neighbours, kept, seen)
    smallest = min(max(SMALLEST_PART * seen.sum(), SPECK), seen_in_part.max() / 2)
    enough = np.maximum(smallest, SEEN_SHARE * _part_sums(neighbours, kept, kept))
    return kept & (seen_in_part > enough)


def _part_sums(neighbours: sparse.csr_array, among: Flags, counted: Flags) -> NDArray[np.float64]:
    """For each vertex `among` the chosen, how many are `counted` in its connected part of those."""
    _, parts = connected_components(neighbours[among][:, among], connection="strong")
    sums = np.zeros(len(among))
    sums[among] = np.bincount(parts, counted[among])[parts]
    return sums

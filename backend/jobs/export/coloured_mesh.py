"""A mesh with vertex colours: its simplification, and its sampling as a point cloud."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from .mesh import Bools, Floats, Mesh


@dataclass(frozen=True)
class ColouredMesh:
    mesh: Mesh  # a point cloud is a mesh with no faces
    colours: NDArray[np.uint8]  # [vertices, 3], sRGB

    @classmethod
    def from_partial_colours(cls, mesh: Mesh, known: Bools, colours: NDArray[np.uint8]) -> Self:
        """Give `colours` to the `known` vertices. Each other vertex takes the mean of the nearest known ones."""
        filled = np.empty(mesh.vertices.shape, np.uint8)
        known_points = cls(Mesh(mesh.vertices[known], mesh.faces[:0]), colours)
        filled[known], filled[~known] = colours, known_points.nearest_colours(mesh.vertices[~known], 4)
        return cls(mesh, filled)

    def nearest_colours(self, points: Floats, count: int = 1) -> NDArray[np.uint8]:
        """Return the mean colour of each point's `count` nearest vertices, found by an approximate search."""
        tree = KDTree(self.mesh.vertices, balanced_tree=False, compact_nodes=False)
        _, nearest = tree.query(points, range(1, min(count, len(self.colours)) + 1), eps=0.5, workers=-1)
        return self.colours[nearest].mean(1).round().astype(np.uint8)

    def simplified(self, max_faces: int) -> Self:
        """Reduce the mesh to `max_faces` by quadric simplification (Garland and Heckbert).

        The result has more faces than that if the mesh has too many holes and components.
        """
        from fast_simplification import simplify

        vertices, faces = self.mesh.vertices, self.mesh.faces
        for aggressiveness in (5, 7, 10):
            if len(faces) > max_faces:
                vertices, faces = simplify(vertices, faces, target_count=max_faces, agg=aggressiveness)
        # A new vertex averages the colours of about as many old vertices as it replaces.
        replaced = min(16, len(self.colours) // max(1, len(vertices)))
        return type(self)(Mesh(vertices, faces), self.nearest_colours(vertices, replaced))

    def sample_points(self, count: int) -> Self:
        """Return a cloud of `count` points on the faces, sampled uniformly by area."""
        rng = np.random.default_rng(0)
        areas = np.linalg.norm(self.mesh.area_weighted_normals(), axis=1).astype(np.float64)
        corners = self.mesh.faces[np.searchsorted(areas.cumsum() / areas.sum(), (np.arange(count) + 0.5) / count)]
        barycentric = rng.dirichlet([1, 1, 1], count).astype(np.float32)
        points, colours = (
            np.einsum("nc,nck->nk", barycentric, values[corners]) for values in (self.mesh.vertices, self.colours)
        )
        return type(self)(Mesh(points, corners[:0]), colours.round().astype(np.uint8))

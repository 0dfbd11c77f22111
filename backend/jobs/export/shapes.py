"""Coloured meshes and point clouds, and their files."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import trimesh
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ....datasets.cameras import Array
from ...io.srgb import LINEAR
from .surface import Flags, Floats, Surface

# glTF is y-up by its specification and OBJ by custom. Blender's importers turn both back.
Z_UP_TO_Y_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
FILE_AXES = {".ply": np.eye(4), ".glb": Z_UP_TO_Y_UP, ".obj": Z_UP_TO_Y_UP}


@dataclass(frozen=True)
class Shape:
    surface: Surface  # a point cloud has no faces
    colours: NDArray[np.uint8]  # [vertices, 3], sRGB

    @classmethod
    def spreading(cls, surface: Surface, known: Flags, colours: NDArray[np.uint8]) -> Self:
        """The `known` vertices have `colours`, and the others take those of the nearest."""
        spread = np.empty(surface.vertices.shape, np.uint8)
        samples = cls(Surface(surface.vertices[known], surface.faces[:0]), colours)
        spread[known], spread[~known] = colours, samples.colours_near(surface.vertices[~known], 4)
        return cls(surface, spread)

    def colours_near(self, points: Floats, count: int = 1) -> NDArray[np.uint8]:
        """The mean over each point's `count` nearest vertices."""
        tree = KDTree(self.surface.vertices, balanced_tree=False, compact_nodes=False)
        _, nearest = tree.query(points, range(1, min(count, len(self.colours)) + 1), eps=0.5, workers=-1)
        return self.colours[nearest].mean(1).round().astype(np.uint8)

    def simplified(self, budget: int) -> Self:
        """With at most `budget` faces, unless it has too many holes and parts for that."""
        from fast_simplification import simplify

        vertices, faces = self.surface.vertices, self.surface.faces
        for aggression in (5, 7, 10):
            if len(faces) > budget:
                vertices, faces = simplify(vertices, faces, target_count=budget, agg=aggression)
        merged = min(16, len(self.colours) // max(1, len(vertices)))
        return type(self)(Surface(vertices, faces), self.colours_near(vertices, merged))

    def scattered(self, count: int) -> Self:
        """Points spread evenly by area."""
        random, areas = np.random.default_rng(0), np.linalg.norm(self.surface.face_areas(), axis=1).astype(np.float64)
        corners = self.surface.faces[np.searchsorted(areas.cumsum() / areas.sum(), (np.arange(count) + 0.5) / count)]
        shares = random.dirichlet([1, 1, 1], count).astype(np.float32)
        points, colours = (
            np.einsum("nc,nck->nk", shares, each[corners]) for each in (self.surface.vertices, self.colours)
        )
        return type(self)(Surface(points, corners[:0]), colours.round().astype(np.uint8))

    def encoded(self, suffix: str, to_scene: Array) -> bytes:
        matrix = FILE_AXES[suffix] @ to_scene
        vertices, colours = self.surface.vertices @ matrix[:3, :3].T + matrix[:3, 3], self.colours
        if suffix == ".glb":  # glTF's vertex colours are linear
            colours = (LINEAR[colours] * 255).round().astype(np.uint8)
        geometry = (
            trimesh.Trimesh(vertices, self.surface.faces, vertex_colors=colours, process=False)
            if len(self.surface.faces)
            else trimesh.PointCloud(vertices, colours)
        )
        content: Any = geometry.export(file_type=suffix[1:])
        return content.encode() if isinstance(content, str) else content

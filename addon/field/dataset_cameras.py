"""A dataset's cameras as wire pyramids: one object for each split, so that thousands cost nothing."""

from typing import Any

import bpy
import numpy as np

from ..results.placing import place_results, remove_results

GROUP, KIND = "dataset", "dataset cameras"
# Between a camera's position, its image's four corners, and the tip that marks the image's top.
EDGES = np.array([(0, 1), (0, 2), (0, 3), (0, 4), (1, 2), (2, 3), (3, 4), (4, 1), (1, 5), (2, 5)])
SPLIT_NAMES = {"train": "training", "val": "validation", "test": "test"}


def place_cameras(scene: bpy.types.Scene, survey: dict[str, Any]) -> None:
    """In place of any that were shown before."""
    remove_results(scene, GROUP, KIND)
    items = []
    for split, cameras in survey["splits"].items():
        points = np.array(cameras)
        tips = (points[:, 1] + points[:, 2]) / 2 + 0.3 * (points[:, 1] - points[:, 4])
        vertices = np.concatenate([points, tips[:, None]], 1)
        edges = EDGES + vertices.shape[1] * np.arange(len(vertices))[:, None, None]
        mesh = bpy.data.meshes.new(f"Dataset {SPLIT_NAMES[split]} cameras")
        mesh.from_pydata(vertices.reshape(-1, 3).tolist(), edges.reshape(-1, 2).tolist(), [])
        items.append(bpy.data.objects.new(mesh.name, mesh))
    place_results(scene, items, GROUP, KIND, survey["upright"])

"""Showing a dataset's cameras as wireframe frustums. Each split is one mesh, so thousands of cameras are cheap."""

from typing import Any

import bpy
import numpy as np

from ..results.placing import place_results, remove_results

COLLECTION, KIND = "dataset", "dataset cameras"
# Vertex 0 is the camera's position, 1 to 4 are the image's corners, and 5 is the tip of a triangle that points up.
EDGES = np.array([(0, 1), (0, 2), (0, 3), (0, 4), (1, 2), (2, 3), (3, 4), (4, 1), (1, 5), (2, 5)])
SPLIT_NAMES = {"train": "training", "val": "validation", "test": "test"}


def place_cameras(scene: bpy.types.Scene, description: dict[str, Any]) -> None:
    """Add the cameras of a `DescribeCameras` result to the scene, replacing any that were added before."""
    remove_results(scene, COLLECTION, KIND)
    items = []
    for split, cameras in description["splits"].items():
        points = np.array(cameras)
        tips = (points[:, 1] + points[:, 2]) / 2 + 0.3 * (points[:, 1] - points[:, 4])
        vertices = np.concatenate([points, tips[:, None]], 1)
        edges = EDGES + vertices.shape[1] * np.arange(len(vertices))[:, None, None]
        mesh = bpy.data.meshes.new(f"Dataset {SPLIT_NAMES[split]} cameras")
        mesh.from_pydata(vertices.reshape(-1, 3).tolist(), edges.reshape(-1, 2).tolist(), [])
        items.append(bpy.data.objects.new(mesh.name, mesh))
    place_results(scene, items, COLLECTION, KIND, description["upright"])

"""A coloured point cloud of the surfaces that the training views see."""

import bpy
import numpy as np

from ...backend.runtime.events import Job, ProgressCounter
from ...datasets.dataset import Dataset, PointCloud
from .passes import render_gbuffer
from .rendering import read_image

MAX_POINTS, MAX_SOURCE_VIEWS = 100_000, 32


def sample_point_cloud(scene: bpy.types.Scene, dataset: Dataset, seed: int) -> Job[PointCloud]:
    """Unproject random pixels of the training views by their depth, and colour the points from the images.

    `prepare_passes` must have been called.
    """
    views = dataset.splits["train"][:: -(-len(dataset.splits["train"]) // MAX_SOURCE_VIEWS)]
    rng, counter = np.random.default_rng(seed), ProgressCounter("Gathering points", len(views))
    positions, colours = [], []
    for view in views:
        depth = render_gbuffer(scene, view.camera, dataset.dataset_to_scene).depth
        rgba = read_image(view.image)
        solid = np.argwhere((depth > 0) & (rgba[..., 3] > 127))
        rows, columns = rng.permutation(solid)[: MAX_POINTS // len(views)].T
        positions.append(view.camera.unproject(np.column_stack([columns, rows]) + 0.5, depth[rows, columns]))
        colours.append(rgba[rows, columns, :3])
        yield counter.advance()
    return PointCloud(np.concatenate(positions), np.concatenate(colours))

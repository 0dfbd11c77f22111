"""What a dataset itself says of its scene's surfaces: its sparse points, and points from its depth images."""

import math

import numpy as np
from numpy.typing import NDArray

from ...datasets.dataset import Dataset, PointCloud, View, summarise_names
from ...datasets.errors import UserError
from ..io.depth_images import read_depth
from ..io.images import read_view
from ..runtime.events import Job, Notice

MAX_POINTS = 300_000  # from each of the two sources
MAX_DEPTH_VIEWS = 48


def known_surface_points(dataset: Dataset, views: list[View]) -> Job[PointCloud | None]:
    """Return points in the dataset's coordinates, or None. They only help, so a bad depth image is passed over."""
    clouds, unreadable = [], []
    if points := dataset.points:
        every = math.ceil(max(len(points.positions), 1) / MAX_POINTS)
        clouds.append(PointCloud(points.positions[::every], points.colours[::every]))
    with_depth = [(view, view.depth) for view in views if view.depth]
    chosen = with_depth[:: max(math.ceil(len(with_depth) / MAX_DEPTH_VIEWS), 1)]
    for view, path in chosen:
        try:
            clouds.append(_unproject(view, read_depth(path), MAX_POINTS // len(chosen)))
        except UserError:
            unreadable.append(path.name)
    if unreadable:
        yield Notice(f"Training without depth images that cannot be read: {summarise_names(unreadable)}.")
    if not sum(len(cloud.positions) for cloud in clouds):
        return None
    return PointCloud(np.vstack([each.positions for each in clouds]), np.vstack([each.colours for each in clouds]))


def _unproject(view: View, depth: NDArray[np.float32], count: int) -> PointCloud:
    """The depth image may be smaller than the view's, as a depth sensor's is."""
    known = np.flatnonzero(np.isfinite(depth) & (depth > 0))
    rows, columns = np.divmod(np.random.default_rng(0).permutation(known)[:count], depth.shape[1])
    fractions = (np.column_stack([columns, rows]) + 0.5) / depth.shape[::-1]
    image = read_view(view, 1)
    x, y = (fractions * image.shape[1::-1]).astype(int).T
    pixels = fractions * [view.camera.width, view.camera.height]
    positions = view.camera.unproject(pixels, depth[rows, columns].astype(np.float64))
    return PointCloud(positions, image[y, x, :3])

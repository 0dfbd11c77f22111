"""The visual hull (shape from silhouette): the voxels that no view shows as background.

Half of the cameras must have a voxel in frame. With a keyed background, a tenth of the views may disagree.
"""

import numpy as np
import quadrants as qd
import torch
from torch import Tensor

from ...datasets.cameras import Array, focus_point
from ...datasets.errors import UserError
from ..core.projection import FOCAL, SIZE, project
from ..core.voxel_mask import VoxelMask, mean_side
from ..runtime.kernels import Floats, Floats2, Ints3
from .training_images import TILE, TrainingImages

# The number of voxels along the box's mean side, while searching for the box and for the final hull.
SEARCH_RESOLUTION, HULL_RESOLUTION = 32, 80
MAX_ROUNDS = 8
# With a keyed background, part of the subject may have the key colour. So a voxel survives even if this fraction of
# the views sees only background there.
KEYED_DISSENT = 0.1


def carve_hull(images: TrainingImages, search_cube: tuple[Array, float] | None = None) -> VoxelMask:
    """Carve the hull, in the coordinates of the images' cameras.

    `search_cube` is a centre and half a side. By default it reaches from the cameras' focus to the farthest camera. The
    hull's bounding box is carved again with smaller voxels until it stops shrinking much.
    """
    focus = focus_point(images.cameras)
    centre, radius = search_cube or (focus, max(float(np.linalg.norm(c.position - focus)) for c in images.cameras))
    summed_areas = torch.nn.functional.pad(
        images.foreground.cumsum(1, dtype=torch.int32).cumsum(2, dtype=torch.int32), (1, 0, 1, 0)
    )
    low, high = centre - radius, centre + radius
    for resolution, converged_ratio in ((SEARCH_RESOLUTION, 0.5), (HULL_RESOLUTION, 0.25)):
        for _ in range(MAX_ROUNDS):
            hull = _carve_box(images, summed_areas, low, high, resolution)
            size_ratio = np.prod(hull.high - hull.low) / np.prod(high - low)
            low, high = hull.low, hull.high
            if size_ratio > converged_ratio:
                break
    return hull


def _carve_box(images: TrainingImages, summed_areas: Tensor, low: Array, high: Array, resolution: int) -> VoxelMask:
    voxel_size, cameras = mean_side(low, high) / resolution, images.camera_table
    view_count = summed_areas.new_empty(np.ceil((high - low) / voxel_size - 1e-6).astype(int).tolist())
    max_dissenting_views = int(KEYED_DISSENT * len(cameras)) if images.key_colour else 0
    _count_views(cameras, summed_areas, cameras.new_tensor(low), voxel_size, max_dissenting_views, view_count)
    # Space that few cameras see is never carved, and would fill with fog. So half of them must have a voxel in frame.
    occupied = 2 * view_count >= len(cameras)
    if not occupied.any():
        raise UserError(
            "The visual hull is empty: no point lies inside the training images' alpha masks.",
            "Check that each transform_matrix is camera-to-world with OpenGL axes, and belongs to its image.",
        )
    return VoxelMask(occupied, low, voxel_size).cropped()


@qd.func
def _has_foreground(summed_areas: Ints3, view: int, u: float, v: float, radius: float) -> int:
    """Look up, in a summed-area table of the foreground tiles, whether any lies in the square about pixel (u, v)."""
    left, top = int((u - radius) / TILE), int((v - radius) / TILE)
    right = qd.min(int((u + radius) / TILE) + 1, summed_areas.shape[2] - 1)
    bottom = qd.min(int((v + radius) / TILE) + 1, summed_areas.shape[1] - 1)
    added = summed_areas[view, bottom, right] + summed_areas[view, top, left]
    return int(added != summed_areas[view, top, right] + summed_areas[view, bottom, left])


@qd.kernel(fastcache=True)
def _count_views(
    cameras: Floats2, summed_areas: Ints3, low: Floats, voxel_size: float, max_dissenting_views: int, view_count: Ints3
) -> None:
    """Count the views that have each voxel in frame. The count is 0 for a voxel that is carved away.

    A view dissents if the whole voxel is in its frame, and it sees only background there.
    """
    qd.loop_config(block_dim=256)
    for i, j, k in view_count:
        x, y, z = low[0] + (i + 0.5) * voxel_size, low[1] + (j + 0.5) * voxel_size, low[2] + (k + 0.5) * voxel_size
        count, dissenting = 0, 0
        for view in range(cameras.shape[0]):
            u, v, depth, scale, valid = project(cameras, view, x, y, z)
            # This is the radius in pixels of the sphere around the voxel, as 0.87 is half the diagonal of a unit cube.
            radius = 0.87 * voxel_size * scale * qd.max(cameras[view, FOCAL], cameras[view, FOCAL + 1])
            width, height = cameras[view, SIZE], cameras[view, SIZE + 1]
            if depth > voxel_size and valid and -radius < u < width + radius and -radius < v < height + radius:
                count += 1
                if radius <= u < width - radius and radius <= v < height - radius:
                    dissenting += 1 - _has_foreground(summed_areas, view, u, v, radius)
                    if dissenting > max_dissenting_views:
                        count = 0
                        break
        view_count[i, j, k] = count

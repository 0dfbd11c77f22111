"""The colours of a mesh's vertices, projected from rendered views."""

import numpy as np
import quadrants as qd
import torch
from numpy.typing import NDArray

from ...core.projection import ORTHOGRAPHIC, camera_table
from ...runtime.events import Job, Progress
from ...runtime.kernels import Floats2, Ints
from .depth_maps import COSINE, DEPTH, NO_SURFACE, DepthMaps, look_up
from .mesh import Floats

DEPTH_TOLERANCE = 3.0  # in grid spacings. A view counts for little if its surface is farther than this from the vertex
SHARPNESS = 16  # a view that is 30° from the wanted direction counts for a third, and one at 60° for a hundredth


def projected_colours(maps: DepthMaps, vertices: Floats, viewdirs: Floats, spacing: float) -> Job[NDArray[np.uint8]]:
    """Return the sRGB colours [vertices, 3]. Each blends the views that see the vertex, from near its viewdir."""
    yield Progress("Colouring", 0.0)
    device = maps.surfaces.device
    points, directions = (torch.from_numpy(values).to(device).contiguous() for values in (vertices, viewdirs))
    views, colours = (camera_table(maps.cameras, device), maps.surfaces.view(-1, 2)), torch.empty_like(points)
    _blend(*views, maps.colours.view(-1), points, directions, DEPTH_TOLERANCE * spacing, colours)
    yield Progress("Colouring", 1.0)
    return colours.round().byte().cpu().numpy()


@qd.kernel(fastcache=True)
def _blend(
    cameras: Floats2,
    surfaces: Floats2,
    pixels: Ints,
    points: Floats2,
    viewdirs: Floats2,
    tolerance: float,
    colours: Floats2,
) -> None:
    qd.loop_config(block_dim=256)
    for point in range(points.shape[0]):
        x, y, z = points[point, 0], points[point, 1], points[point, 2]
        wanted = qd.Vector([viewdirs[point, 0], viewdirs[point, 1], viewdirs[point, 2]])
        total, weights = qd.Vector([0.0, 0.0, 0.0]), 0.0
        for view in range(cameras.shape[0]):
            pixel, depth = look_up(cameras, view, x, y, z)
            if pixel >= 0 and surfaces[qd.max(pixel, 0), DEPTH] < NO_SURFACE:
                ray = qd.Vector([x - cameras[view, 3], y - cameras[view, 7], z - cameras[view, 11]])
                if cameras[view, ORTHOGRAPHIC] > 0:
                    ray = qd.Vector([-cameras[view, 2], -cameras[view, 6], -cameras[view, 10]])
                miss = (surfaces[pixel, DEPTH] - depth) / tolerance
                weight = (0.5 + 0.5 * ray.normalized().dot(wanted)) ** SHARPNESS
                weight *= surfaces[pixel, COSINE] / (1 + miss**4)
                rgba = pixels[pixel]
                total += weight * qd.Vector([rgba & 255, rgba >> 8 & 255, rgba >> 16 & 255])
                weights += weight
        for channel in qd.static(range(3)):
            colours[point, channel] = total[channel] / qd.max(weights, 1e-30)

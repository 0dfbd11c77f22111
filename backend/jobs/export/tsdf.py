"""A density grid from depth maps, by fusing them into a truncated signed distance function (Curless and Levoy 1996).

Each view votes on how far a sample is in front of the surface. It says nothing of what lies well behind the surface,
so the result is a shell a few voxels thick, as a trained density is. A view that sees through a sample, to a farther
surface or to a transparent pixel, votes that it is empty. That carves away what only a few views claim.
"""

import numpy as np
import quadrants as qd
import torch
from torch import Tensor
from torch.nn.functional import max_pool3d

from ...core.projection import camera_table
from ...runtime.events import Job, ProgressCounter
from ...runtime.kernels import Floats, Floats2
from .density_grid import DensityGrid
from .depth_maps import COSINE, DEPTH, DepthMaps, look_up, surface_points
from .subject_box import OrientedBox

TRUNCATION = 2.0  # in voxels. No vote is larger, so a wrong view barely moves the surface
MIN_COSINE = 0.25  # this limits how far behind a surface a grazing view has a say
MIN_WEIGHT = 0.3  # a sample whose votes weigh less tends to be empty. A view that faces the surface weighs 1
SOLID_OPTICAL_DEPTH = 2.0  # of one voxel inside the shell. The density falls to zero over two voxels
BRICK = 4  # only the cubes of this many samples a side that are next to some surface are fused
BRICKS_PER_CHUNK = 1 << 13
PIXEL_STRIDE = 2  # between the pixels that find those cubes


def fuse_depth_maps(
    maps: DepthMaps, box: OrientedBox, resolution: int, threshold: float
) -> Job[tuple[DensityGrid, float]]:
    """Return a grid as `sample_density_grid` does, and the density at the surface.

    `threshold` multiplies the weight of the votes that a sample is empty.
    """
    grid, device = DensityGrid.empty(box.bounds, resolution), maps.surfaces.device
    inner, solid_density = grid.inner, SOLID_OPTICAL_DEPTH / grid.spacing
    views, bricks = (camera_table(maps.cameras, device), maps.surfaces.view(-1, 2)), _bricks_near_surfaces(maps, inner)
    offsets, shape = torch.cartesian_prod(*[torch.arange(BRICK, device=device)] * 3), inner.density.shape
    firsts = range(0, len(bricks), BRICKS_PER_CHUNK)
    counter = ProgressCounter("Fusing depth", len(firsts))
    for first in firsts:
        samples = (bricks[first : first + BRICKS_PER_CHUNK, None] * BRICK + offsets).reshape(-1, 3)
        samples = samples.minimum(samples.new_tensor(shape) - 1)
        points = samples * grid.spacing + maps.surfaces.new_tensor(inner.low)
        distances = points.new_empty(len(points))
        _fuse(*views, points, TRUNCATION * grid.spacing, threshold, distances)
        density = (0.5 - distances / (2 * grid.spacing)).clamp_(0, 1).mul_(solid_density).cpu().numpy()
        if box.is_turned:
            density *= box.contains(points.cpu().numpy())
        inner.density[tuple(samples.T.cpu().numpy())] = density
        yield counter.advance()
    return grid, solid_density / 2


def _bricks_near_surfaces(maps: DepthMaps, grid: DensityGrid) -> Tensor:
    """Return the indices [n, 3] of the bricks that hold a pixel's point, and of their neighbours."""
    counts = np.ceil(np.array(grid.density.shape) / BRICK).astype(int)
    is_hit = maps.surfaces.new_zeros((counts + 2).tolist())  # with a border of one brick
    for camera, surface in zip(maps.cameras, maps.surfaces, strict=True):
        points, is_solid = surface_points(camera, surface, PIXEL_STRIDE)
        bricks = (points - points.new_tensor(grid.low)) / (BRICK * grid.spacing) + 1
        is_inside = ((bricks >= 0) & (bricks < bricks.new_tensor(is_hit.shape))).all(1)
        is_hit[bricks[is_solid & is_inside].long().unbind(1)] = 1
    return max_pool3d(is_hit[None], 3, 1)[0].nonzero()


@qd.kernel(fastcache=True)
def _fuse(
    cameras: Floats2, surfaces: Floats2, points: Floats2, truncation: float, empty_weight: float, distances: Floats
) -> None:
    """Write each point's signed distance, which is positive outside the surface and at most `truncation`."""
    qd.loop_config(block_dim=256)
    for point in range(points.shape[0]):
        x, y, z = points[point, 0], points[point, 1], points[point, 2]
        total, weights, support = 0.0, 0.0, 0.0
        for view in range(cameras.shape[0]):
            pixel, depth = look_up(cameras, view, x, y, z)
            if pixel >= 0:
                # The cosine turns a distance along the ray into one along the normal. As a weight, it silences edges.
                cosine = surfaces[pixel, COSINE]
                vote = (surfaces[pixel, DEPTH] - depth) * qd.max(cosine, MIN_COSINE) / truncation
                # The weight fades behind the surface, or thin parts and corners would swell (Bylow et al. 2013).
                weight = cosine * qd.math.clamp(2 + vote, 0, 1)
                support += weight
                weight *= qd.select(vote < 1, 1.0, empty_weight)
                total, weights = total + weight * qd.math.clamp(vote, -1, 1), weights + weight
        trust = qd.min(support / MIN_WEIGHT, 1.0)
        distances[point] = (trust * total / qd.max(weights, 1e-20) + 1 - trust) * truncation

"""A field's density, sampled on a regular grid.

Positions and lengths are in the field's coordinates: after the scene space's similarity, but before its warp.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ....datasets.cameras import Array, Camera, similarity_from
from ...core.rays import Rays, image_rays
from ...core.scene_space import Ndc
from ...fields.ray_field import RayField
from ...runtime.events import Job, ProgressCounter

PROBE_VIEWS, PROBE_WIDTH = 8, 32  # the number and width of the small renders that locate the surfaces
PADDING = 3  # empty samples on every side, so that marching cubes gives closed surfaces
POINTS_PER_CHUNK = 1 << 19


@dataclass(frozen=True)
class DensityGrid:
    density: NDArray[np.float32]  # [x, y, z]
    low: Array  # [3]: the position of the first sample
    spacing: float  # the distance between neighbouring samples
    # Nearly every surface that the cameras see reaches this density. It differs a hundredfold between fields.
    default_iso_level: float

    @property
    def index_to_field(self) -> Array:
        return similarity_from(self.spacing, self.low)


def sample_density_grid(field: RayField, cameras: list[Camera], resolution: int) -> Job[DensityGrid]:
    """Sample the density with `resolution` voxels along the longest side, and estimate the isosurface level.

    `cameras` are the training cameras, in the dataset's coordinates.
    """
    surface_points = _probe_surface_points(field, cameras)
    low, high = _export_bounds(field, surface_points)
    spacing = float((high - low).max()) / resolution
    in_bounds = (surface_points >= surface_points.new_tensor(low)) & (surface_points <= surface_points.new_tensor(high))
    surface_densities = _unwarped_density(field, surface_points[in_bounds.all(1)])
    surface_densities = surface_densities[surface_densities > 0]

    counts = np.ceil((high - low) / spacing).astype(int) + 1
    x, y, z = (
        float(start) + spacing * torch.arange(int(count), device=surface_points.device)
        for start, count in zip(low, counts, strict=True)
    )
    padded = np.zeros(counts + 2 * PADDING, np.float32)
    inner = padded[PADDING:-PADDING, PADDING:-PADDING, PADDING:-PADDING]
    slab_size = max(1, POINTS_PER_CHUNK // (len(y) * len(z)))
    points = torch.cartesian_prod(x[:slab_size], y, z).view(-1, len(y) * len(z), 3)
    counter = ProgressCounter("Sampling density", math.ceil(len(x) / slab_size))
    for first in range(0, len(x), slab_size):
        slab = points[: len(x) - first]
        slab[..., 0] = x[first : first + slab_size, None]
        density = _unwarped_density(field, slab.view(-1, 3))
        inner[first : first + slab_size] = density.view(-1, len(y), len(z)).cpu().numpy()
        yield counter.advance()
    default_iso_level = 0.25 * float(surface_densities.median()) if len(surface_densities) else math.inf
    return DensityGrid(padded, low - PADDING * spacing, spacing, default_iso_level)


def _probe_surface_points(field: RayField, cameras: list[Camera]) -> Tensor:
    """Return the points [n, 3] at which a few thousand of the cameras' rays hit a surface."""
    space, hits = field.space, []
    for camera in cameras[:: math.ceil(len(cameras) / PROBE_VIEWS)]:
        small = camera.downscaled(max(1, camera.width // PROBE_WIDTH))
        image, rays = field.render(small), image_rays(space.to_field(small), 0.0, 0.0, field.hardware.device)
        hits.append(rays.at(image.depth.reshape(-1, 1) * space.scale)[image.opacity.flatten() > 0.5, 0])
    return torch.cat(hits)


def _export_bounds(field: RayField, surface_points: Tensor) -> tuple[Array, Array]:
    """Return the low and high corners of the box to sample."""
    if not isinstance(field.space.warp, Ndc) or len(surface_points) < 2:
        return np.array(field.space.low), np.array(field.space.high)
    # A forward-facing scene reaches to infinity, so its farthest tenth is left out.
    points = surface_points.cpu().double().numpy()
    points = points[points[:, 2] >= np.quantile(points[:, 2], 0.1)]
    margin = 0.05 * np.ptp(points, axis=0).max()
    return points.min(0) - margin, points.max(0) + margin


def _unwarped_density(field: RayField, points: Tensor) -> Tensor:
    """Return the density at `points` [n, 3], per unit of length before any warp to NDC."""
    if not isinstance(field.space.warp, Ndc):
        return field.density(points)
    # The field's density is per unit of length in NDC, which compresses depth by a factor of z_extent / depth².
    depth = (-points[:, 2:]).clamp(min=1)
    warped = field.space.warp_rays(Rays.between(torch.zeros_like(points), points / depth, 0.0, 1.0))
    density = field.density(warped.at(1 - 1 / depth)[:, 0]) * warped.directions[:, 2] / depth[:, 0] ** 2
    return density * (points[:, 2] < -1)  # NDC covers only what lies beyond the near plane

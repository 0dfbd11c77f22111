"""The field's density on a regular lattice. Lengths are the field's: after the space's similarity, before its warp."""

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

PROBE_VIEWS, PROBE_PIXELS = 8, 32
PADDING = 3  # empty samples on every side, so that surfaces close
POINTS_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class DensityGrid:
    density: NDArray[np.float32]  # [x, y, z]
    low: Array  # [3]: where the first sample is
    spacing: float
    surface_density: float  # nearly every surface that the cameras see reaches it. Fields differ a hundredfold in this

    @property
    def to_field(self) -> Array:
        return similarity_from(self.spacing, self.low)


def sample_density_grid(field: RayField, cameras: list[Camera], resolution: int) -> Job[DensityGrid]:
    """`cameras` are the training ones, in the dataset's frame."""
    seen = _surface_points(field, cameras)
    low, high = _box(field, seen)
    spacing = float((high - low).max()) / resolution
    at_surfaces = _density(field, seen[((seen >= seen.new_tensor(low)) & (seen <= seen.new_tensor(high))).all(1)])
    at_surfaces = at_surfaces[at_surfaces > 0]

    counts = np.ceil((high - low) / spacing).astype(int) + 1
    x, y, z = (
        float(start) + spacing * torch.arange(int(count), device=seen.device)
        for start, count in zip(low, counts, strict=True)
    )
    padded = np.zeros(counts + 2 * PADDING, np.float32)
    inner = padded[PADDING:-PADDING, PADDING:-PADDING, PADDING:-PADDING]
    thickness = max(1, POINTS_AT_ONCE // (len(y) * len(z)))
    points = torch.cartesian_prod(x[:thickness], y, z).view(-1, len(y) * len(z), 3)
    counter = ProgressCounter("Sampling density", math.ceil(len(x) / thickness))
    for first in range(0, len(x), thickness):
        slab = points[: len(x) - first]
        slab[..., 0] = x[first : first + thickness, None]
        inner[first : first + thickness] = _density(field, slab.view(-1, 3)).view(-1, len(y), len(z)).cpu().numpy()
        yield counter.advance()
    surface_density = 0.25 * float(at_surfaces.median()) if len(at_surfaces) else math.inf
    return DensityGrid(padded, low - PADDING * spacing, spacing, surface_density)


def _surface_points(field: RayField, cameras: list[Camera]) -> Tensor:
    """Where a few thousand of the cameras' rays end."""
    space, found = field.space, []
    for camera in cameras[:: math.ceil(len(cameras) / PROBE_VIEWS)]:
        small = camera.downscaled(max(1, camera.width // PROBE_PIXELS))
        image, rays = field.render(small), image_rays(space.to_field(small), 0.0, 0.0, field.hardware.device)
        found.append(rays.at(image.depth.reshape(-1, 1) * space.scale)[image.opacity.flatten() > 0.5, 0])
    return torch.cat(found)


def _box(field: RayField, seen: Tensor) -> tuple[Array, Array]:
    if not isinstance(field.space.warp, Ndc) or len(seen) < 2:
        return np.array(field.space.low), np.array(field.space.high)
    # A forward-facing scene reaches to infinity, so its farthest tenth is left out.
    points = seen.cpu().double().numpy()
    points = points[points[:, 2] >= np.quantile(points[:, 2], 0.1)]
    margin = 0.05 * np.ptp(points, axis=0).max()
    return points.min(0) - margin, points.max(0) + margin


def _density(field: RayField, points: Tensor) -> Tensor:
    if not isinstance(field.space.warp, Ndc):
        return field.density(points)
    # Normalised device coordinates squeeze depth, and density is per unit of their length.
    depth = (-points[:, 2:]).clamp(min=1)
    warped = field.space.warp_rays(Rays.between(torch.zeros_like(points), points / depth, 0.0, 1.0))
    density = field.density(warped.at(1 - 1 / depth)[:, 0]) * warped.directions[:, 2] / depth[:, 0] ** 2
    return density * (points[:, 2] < -1)

"""A field's density, sampled at the surfaces that the cameras see and on a regular grid.

Positions and lengths are in the field's coordinates: after the scene space's similarity, but before its warp.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ....datasets.cameras import Array, Camera, similarity_from
from ...core.rays import Rays, image_rays
from ...core.scene_space import Ndc
from ...fields.ray_field import RayField
from ...runtime.events import Job, Progress, ProgressCounter
from .sample_counts import samples_whole_rays, with_samples
from .subject_box import Box, OrientedBox

# The number and mean side of the small renders that locate the surfaces. The slow sizes are for `paper`.
PROBE_SIZE, SLOW_PROBE_SIZE = (12, 40), (8, 20)
PROBE_SAMPLES = 32
MIN_PROBE_POINTS = 20  # a box with fewer takes its isosurface level from the whole scene
PADDING = 3  # empty samples on every side, so that marching cubes gives closed surfaces
POINTS_PER_CHUNK, SLOW_POINTS_PER_CHUNK = 1 << 19, 1 << 15


@dataclass(frozen=True)
class DensityGrid:
    density: NDArray[np.float32]  # [x, y, z]
    low: Array  # [3]: the position of the first sample
    spacing: float  # the distance between neighbouring samples

    @classmethod
    def empty(cls, box: Box, resolution: int) -> Self:
        """Return a grid of zeros that covers `box`, with `resolution` voxels along its longest side."""
        spacing = float((box.high - box.low).max()) / resolution
        counts = np.ceil((box.high - box.low) / spacing - 1e-6).astype(int) + 1
        return cls(np.zeros(counts + 2 * PADDING, np.float32), box.low - PADDING * spacing, spacing)

    @property
    def inner(self) -> Self:
        """The same samples without the padding. It shares their memory."""
        inside = slice(PADDING, -PADDING)
        return type(self)(self.density[inside, inside, inside], self.low + PADDING * self.spacing, self.spacing)

    @property
    def index_to_field(self) -> Array:
        return similarity_from(self.spacing, self.low)


@dataclass(frozen=True)
class SurfaceProbe:
    """The points at which some thousands of the training cameras' rays hit a surface."""

    points: Array  # [n, 3]
    densities: NDArray[np.float32]  # [n], all above zero

    def iso_level(self, box: Box | None = None) -> float:
        """Return a density that nearly all the surfaces in `box` reach. It differs a hundredfold between fields."""
        inside = self.densities[box.contains(self.points)] if box else self.densities
        densities = inside if len(inside) >= MIN_PROBE_POINTS else self.densities
        return 0.25 * float(np.median(densities)) if len(densities) else math.inf

    def is_solid(self) -> NDArray[np.bool_]:
        """A point lies in thin air if its ray passes an edge and ends on two surfaces."""
        return self.densities > self.iso_level()


def probe_surfaces(field: RayField, cameras: list[Camera]) -> Job[SurfaceProbe]:
    """Render a few small views. `cameras` are the training cameras, in the dataset's coordinates."""
    views, side = SLOW_PROBE_SIZE if samples_whole_rays(field) else PROBE_SIZE
    chosen, space, hits = spread_out_cameras(cameras, views), field.space, []
    quick_field, counter = with_samples(field, PROBE_SAMPLES), ProgressCounter("Finding the subject", len(chosen))
    yield Progress(counter.stage, 0.0)
    for camera in chosen:
        small = with_mean_side(camera, side)
        image, rays = quick_field.render(small), image_rays(space.to_field(small), 0.0, 0.0, field.hardware.device)
        hits.append(rays.at(image.depth.reshape(-1, 1) * space.scale)[image.opacity.flatten() > 0.5, 0])
        yield counter.advance()
    points = torch.cat(hits)
    densities = _unwarped_density(field, points).cpu().numpy()
    return SurfaceProbe(points.cpu().double().numpy()[densities > 0], densities[densities > 0])


def sample_density_grid(field: RayField, box: OrientedBox, resolution: int) -> Job[DensityGrid]:
    """Sample the density in `box`, with `resolution` voxels along the longest side. It is zero outside the box."""
    grid = DensityGrid.empty(box.bounds, resolution)
    inner = grid.inner.density
    x, y, z = (
        float(start) + grid.spacing * torch.arange(count, device=field.hardware.device)
        for start, count in zip(box.bounds.low, inner.shape, strict=True)
    )
    slab_size = max(1, (SLOW_POINTS_PER_CHUNK if samples_whole_rays(field) else POINTS_PER_CHUNK) // (len(y) * len(z)))
    points = torch.cartesian_prod(x[:slab_size], y, z).view(-1, len(y) * len(z), 3)
    counter = ProgressCounter("Sampling density", math.ceil(len(x) / slab_size))
    for first in range(0, len(x), slab_size):
        slab = points[: len(x) - first]
        slab[..., 0] = x[first : first + slab_size, None]
        density = _unwarped_density(field, slab.view(-1, 3)).cpu().numpy()
        if box.is_turned:
            density *= box.contains(slab.view(-1, 3).cpu().numpy())
        inner[first : first + slab_size] = density.reshape(-1, len(y), len(z))
        yield counter.advance()
    return grid


def with_mean_side(camera: Camera, side: float) -> Camera:
    """Return a camera with the same framing in about `side`² pixels."""
    scale = side / math.sqrt(camera.width * camera.height)
    return camera.resized(math.ceil(camera.width * scale), math.ceil(camera.height * scale))


def spread_out_cameras(cameras: list[Camera], count: int) -> list[Camera]:
    """Choose cameras by farthest point sampling, so that extremes such as the lowest and the highest are among them."""
    positions = np.array([camera.position for camera in cameras])
    distances, chosen = np.full(len(cameras), np.inf), []
    for _ in range(min(count, len(cameras))):
        chosen.append(cameras[distances.argmax()])
        distances = np.minimum(distances, np.linalg.norm(positions - chosen[-1].position, axis=1))
    return chosen


def _unwarped_density(field: RayField, points: Tensor) -> Tensor:
    """Return the density at `points` [n, 3], per unit of length before any warp to NDC."""
    if not isinstance(field.space.warp, Ndc):
        return field.density(points)
    # The field's density is per unit of length in NDC, which compresses depth by a factor of z_extent / depth².
    depth = (-points[:, 2:]).clamp(min=1)
    warped = field.space.warp_rays(Rays.between(torch.zeros_like(points), points / depth, 0.0, 1.0))
    density = field.density(warped.at(1 - 1 / depth)[:, 0]) * warped.directions[:, 2] / depth[:, 0] ** 2
    return density * (points[:, 2] < -1)  # NDC covers only what lies beyond the near plane

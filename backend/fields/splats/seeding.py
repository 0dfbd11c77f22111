"""The first Gaussians, which are placed on the surfaces that another field has found."""

import statistics
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ....datasets.cameras import Camera
from ....datasets.dataset import PointCloud
from ...config.splats import SplatConfig
from ...core.morton import morton_order
from ...core.projection import FOCAL, ORTHOGRAPHIC
from ...core.rays import RenderOutput, pixel_rays
from ...core.scene_space import SceneSpace
from ...data.training_images import TILE, TrainingImages
from ..base import Field
from .gaussians import Gaussians
from .harmonics import DC, NUM_COEFFICIENTS
from .tables import MOMENT_COLUMNS, SplatTables

MIN_OPACITY = 0.5  # of a ray that counts as having hit a surface
MIN_SEEDS = 1000
MAX_DEPTH = 1000.0  # of the sky, in the field's units
MAX_CAMERAS = 32  # that say how large a pixel is at a point of the dataset
CHUNK = 1 << 18  # rays


@dataclass(frozen=True)
class SurfacePoints:
    """Points on a scene's surfaces, in the field's coordinates. Many views give points on the same surface."""

    positions: Tensor  # [n, 3]
    colours: Tensor  # [n, 3]
    pixel_sizes: Tensor  # [n]: the width there of the pixel that showed each

    @classmethod
    def from_pixels(
        cls, rendered: RenderOutput, space: SceneSpace, cameras: Tensor, views: Tensor, columns: Tensor, rows: Tensor
    ) -> Self:
        """Unproject the rendered pixels that hit something. `cameras` is a camera table in the field's coordinates."""
        depths = (rendered.depth * space.scale).clamp(max=MAX_DEPTH)
        positions = pixel_rays(cameras, views, columns, rows, 0.0, 0.0).at(depths[:, None])[:, 0]
        pixel_sizes = depths.where(cameras[views, ORTHOGRAPHIC] == 0, 1.0) / cameras[views, FOCAL]
        hit = (rendered.opacity > MIN_OPACITY) & (depths > 0)
        return cls(positions[hit], (rendered.colour / rendered.opacity[:, None])[hit], pixel_sizes[hit])

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        return cls(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))

    def near_depth(self, cameras: list[Camera]) -> float:
        """Return about the camera z within which the nearest fifth of the points were seen."""
        pixel_size = self.pixel_sizes.kthvalue(len(self.pixel_sizes) // 5 + 1).values
        return float(pixel_size) * statistics.median(camera.focal_x for camera in cameras)


def sample_surfaces(field: Field, images: TrainingImages, count: int, generator: torch.Generator) -> SurfacePoints:
    """Render the depth of about `count` of the training pixels, spread evenly over the subject."""
    device, table = images.pixels.device, images.in_field_coordinates(field.space).camera_table
    in_use = (~images.left_out).repeat_interleave(images.tile_layout[:, 1:].prod(1))
    tiles = (images.foreground & images.unmasked & in_use).nonzero()[:, 0]
    count = min(count, len(tiles) * TILE**2)
    spread = torch.arange(count, device=device) + torch.rand(count, device=device, generator=generator).double()
    parts = []
    for chosen in (spread * (len(tiles) / count)).long().clamp(max=len(tiles) - 1).split(CHUNK):
        views, columns, rows = images.random_pixels(tiles[chosen], generator)
        rendered = field.render_pixels(images.cameras, views, columns, rows)
        parts.append(SurfacePoints.from_pixels(rendered, field.space, table, views, columns, rows))
    return SurfacePoints.joined(parts)


def with_pixel_sizes(points: PointCloud, space: SceneSpace, images: TrainingImages) -> SurfacePoints:
    """Move the dataset's points into the field's coordinates, and size them for the nearer of the cameras."""
    device, matrix = images.pixels.device, space.dataset_to_field
    positions = torch.tensor(points.positions @ matrix[:3, :3].T + matrix[:3, 3], dtype=torch.float32, device=device)
    cameras = images.in_field_coordinates(space).camera_table[:: -(-len(images.cameras) // MAX_CAMERAS)]
    sizes = torch.cdist(positions, cameras[:, 3:12:4]).where(cameras[:, ORTHOGRAPHIC] == 0, 1.0) / cameras[:, FOCAL]
    colours, usable = torch.tensor(points.colours, device=device) / 255, positions.norm(dim=1) < MAX_DEPTH
    return SurfacePoints(positions[usable], colours[usable], sizes.kthvalue(len(cameras) // 4 + 1, 1).values[usable])


def seed_gaussians(points: SurfacePoints, count: int, config: SplatConfig, generator: torch.Generator) -> SplatTables:
    """Put a round Gaussian in each cell that has a point. Cells are some pixels wide, so far parts get their share."""
    device, cell_pixels = points.positions.device, 4.0
    for _ in range(5):  # the cells' width is adjusted until there are about `count`
        levels = (points.pixel_sizes * cell_pixels).log2().round()
        corners = (points.positions / levels.exp2()[:, None]).floor().long()
        hashes = (corners * corners.new_tensor([1, 1 << 20, 1 << 40])).sum(1) + levels.long() * 829_348_951
        cells, members = hashes.unique(return_inverse=True)
        cell_pixels = max(cell_pixels * (len(cells) / count) ** 0.5, 1.0)  # a smaller seed would not be seen
    # One point at random stands for each cell.
    shuffled = torch.randperm(len(members), device=device, generator=generator)
    ranks = members.new_zeros(len(cells)).scatter_reduce_(
        0, members[shuffled], torch.arange(len(members), device=device), "amax"
    )
    kept = shuffled[ranks[torch.randperm(len(ranks), device=device, generator=generator)[:count]]]
    kept = kept[morton_order(points.positions[kept])]
    harmonics = points.colours.new_zeros(len(kept), NUM_COEFFICIENTS, 3)
    harmonics[:, 0] = (points.colours[kept] - 0.5) / DC
    gaussians = Gaussians(
        points.positions[kept],
        (config.seed_scale * levels[kept].exp2())[:, None].expand(-1, 3),
        normalize(torch.randn(len(kept), 4, device=device, generator=generator)),
        harmonics.new_full((len(kept),), config.seed_opacity),
        harmonics,
    )
    return SplatTables.from_gaussians(
        gaussians, points.pixel_sizes[kept], harmonics.new_zeros(len(kept), MOMENT_COLUMNS)
    )

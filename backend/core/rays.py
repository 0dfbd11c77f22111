"""Rays, the kernel that casts them from cameras, and the result of rendering them."""

from dataclasses import dataclass
from typing import Self

import quadrants as qd
import torch
from torch import Tensor

from ...datasets.cameras import Camera
from ..runtime.kernels import Floats2, Ints
from .projection import CENTRE, FOCAL, ORTHOGRAPHIC, camera_table, undistort

# The columns of `Rays.packed`. The origin is in columns 0 to 2, and the direction in 3 to 5.
NEAR, FAR, VIEWDIR, RAY_WIDTH = 6, 7, 8, 11


@dataclass(frozen=True)
class Rays:
    """A ray's points are origin + t * direction, for t from near to far. On a camera's rays, t is the camera z."""

    packed: Tensor  # [rays, RAY_WIDTH]

    @classmethod
    def between(cls, origins: Tensor, directions: Tensor, near: float, far: float) -> Self:
        bounds = origins.new_tensor([near, far]).expand(len(origins), 2)
        return cls(torch.cat([origins, directions, bounds, torch.nn.functional.normalize(directions)], 1))

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, index: slice | Tensor) -> Self:
        return type(self)(self.packed[index])

    @property
    def origins(self) -> Tensor:
        return self.packed[:, 0:3]

    @property
    def directions(self) -> Tensor:
        return self.packed[:, 3:6]

    @property
    def near(self) -> Tensor:
        return self.packed[:, NEAR : NEAR + 1]

    @property
    def far(self) -> Tensor:
        return self.packed[:, FAR : FAR + 1]

    @property
    def viewdirs(self) -> Tensor:
        """The unit viewing directions, on which colour depends. Warping rays to NDC does not change these."""
        return self.packed[:, VIEWDIR : VIEWDIR + 3]

    def at(self, t: Tensor) -> Tensor:
        """Return the points [rays, samples, 3] at t [rays, samples]."""
        return torch.addcmul(self.origins[:, None], t[..., None], self.directions[:, None])

    def intersect_box(self, low: Tensor | float, high: Tensor | float) -> tuple[Tensor, Tensor]:
        """Return the t [rays, 1] at which each ray enters and exits a box, within near and far. A miss exits first."""
        inverse = 1 / self.directions.where(self.directions != 0, 1e-20)
        first, second = (low - self.origins) * inverse, (high - self.origins) * inverse
        entry, exit = first.minimum(second).amax(1, keepdim=True), first.maximum(second).amin(1, keepdim=True)
        return entry.maximum(self.near), exit.minimum(self.far)


@dataclass(frozen=True)
class RenderOutput:
    """Rendered rays, in a flat list or arranged as an image."""

    colour: Tensor  # [..., 3], premultiplied by opacity
    opacity: Tensor  # [...]
    depth: Tensor  # [...]: the expected t at which the ray ends (for splats, the median), or 0 where it hit nothing

    def over(self, background: tuple[float, float, float]) -> Tensor:
        """Return the colour composited over a background."""
        return self.colour + (1 - self.opacity[..., None]) * self.colour.new_tensor(background)

    def straight_rgba(self) -> Tensor:
        """Return [..., 4] bytes, with the colour no longer premultiplied."""
        opacity = self.opacity[..., None]
        return torch.cat([self.colour / opacity.clamp_min(1e-6), opacity], -1).clamp_(0, 1).mul_(255).round_().byte()


def pixel_rays(cameras: Tensor, views: Tensor, columns: Tensor, rows: Tensor, near: float, far: float) -> Rays:
    """Cast a ray through the centre of each given pixel. `views` are indices into the camera table `cameras`."""
    packed = cameras.new_empty(len(views), RAY_WIDTH)
    _cast(cameras, views.int().contiguous(), columns.int().contiguous(), rows.int().contiguous(), near, far, packed)
    return Rays(packed)


def image_rays(camera: Camera, near: float, far: float, device: torch.device, strip_height: int = 1) -> Rays:
    """Cast a ray for every pixel. The image is cut into horizontal strips, and each is listed column by column."""
    x, y = (torch.arange(size, dtype=torch.int32, device=device) for size in (camera.width, camera.height))
    columns, rows = (each.flatten() for each in torch.broadcast_tensors(x[:, None], y.view(-1, 1, strip_height)))
    return pixel_rays(camera_table([camera], device), torch.zeros_like(columns), columns, rows, near, far)


@qd.kernel(fastcache=True)
def _cast(cameras: Floats2, views: Ints, columns: Ints, rows: Ints, near: float, far: float, rays: Floats2) -> None:
    qd.loop_config(block_dim=256)
    for ray in range(views.shape[0]):
        view = views[ray]
        target_x = (columns[ray] + 0.5 - cameras[view, CENTRE]) / cameras[view, FOCAL]
        target_y = (rows[ray] + 0.5 - cameras[view, CENTRE + 1]) / cameras[view, FOCAL + 1]
        x, y = undistort(cameras, view, target_x, target_y)
        orthographic = cameras[view, ORTHOGRAPHIC]
        for axis in qd.static(range(3)):
            sideways = cameras[view, 4 * axis] * x - cameras[view, 4 * axis + 1] * y
            rays[ray, axis] = cameras[view, 4 * axis + 3] + orthographic * sideways
            rays[ray, 3 + axis] = (1 - orthographic) * sideways - cameras[view, 4 * axis + 2]
        rays[ray, NEAR], rays[ray, FAR] = near, far
        inverse_norm = qd.rsqrt(rays[ray, 3] ** 2 + rays[ray, 4] ** 2 + rays[ray, 5] ** 2)
        for axis in qd.static(range(3)):
            rays[ray, VIEWDIR + axis] = rays[ray, 3 + axis] * inverse_norm

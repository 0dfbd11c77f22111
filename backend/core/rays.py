"""Rays, and the only code that makes them from cameras."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import quadrants as qd
import torch
from torch import Tensor

from ...datasets.cameras import Camera
from ..runtime.kernels import Floats2, Ints

# Columns of a camera table, after the 12 of camera-to-world.
FOCAL, CENTRE, DISTORTION, SIZE, ORTHOGRAPHIC = 12, 14, 16, 20, 22


@dataclass(frozen=True)
class Rays:
    """Points are origin + t * direction for t from near to far. A camera's rays are scaled so that t is its z."""

    packed: Tensor  # [rays, 11]: origin, direction, near, far, view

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
        return self.packed[:, 6:7]

    @property
    def far(self) -> Tensor:
        return self.packed[:, 7:8]

    @property
    def views(self) -> Tensor:
        """The unit direction of sight, which a warp of space leaves as it was."""
        return self.packed[:, 8:11]

    def at(self, t: Tensor) -> Tensor:
        """Points [rays, samples, 3] at t [rays, samples]."""
        return torch.addcmul(self.origins[:, None], t[..., None], self.directions[:, None])


def camera_table(cameras: Sequence[Camera], device: torch.device) -> Tensor:
    """Cameras as kernels read them, one a row."""
    rows = [
        [
            *camera.camera_to_world[:3].flat,
            *(camera.focal_x, camera.focal_y, camera.centre_x, camera.centre_y),
            *camera.distortion,
            *(camera.width, camera.height, camera.orthographic),
        ]
        for camera in cameras
    ]
    return torch.tensor(rows, dtype=torch.float32, device=device)


def pixel_rays(table: Tensor, views: Tensor, columns: Tensor, rows: Tensor, near: float, far: float) -> Rays:
    """A ray through the centre of each given pixel of the table's cameras."""
    packed = table.new_empty(len(views), 11)
    _cast(table, views.int().contiguous(), columns.int().contiguous(), rows.int().contiguous(), near, far, packed)
    return Rays(packed)


def image_rays(camera: Camera, near: float, far: float, device: torch.device, strip: int = 1) -> Rays:
    """A ray for every pixel. Each strip of so many rows is gone through column by column."""
    across, down = (torch.arange(size, dtype=torch.int32, device=device) for size in (camera.width, camera.height))
    columns, rows = (each.flatten() for each in torch.broadcast_tensors(across[:, None], down.view(-1, 1, strip)))
    return pixel_rays(camera_table([camera], device), torch.zeros_like(columns), columns, rows, near, far)


@qd.func
def distort(table: Floats2, view: int, x: float, y: float) -> tuple:
    """OpenCV's lens model, on the plane z = 1 with y down."""
    k1, k2 = table[view, DISTORTION], table[view, DISTORTION + 1]
    p1, p2 = table[view, DISTORTION + 2], table[view, DISTORTION + 3]
    r2 = x * x + y * y
    radial = 1 + r2 * (k1 + k2 * r2)
    return x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x), y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)


@qd.kernel(fastcache=True)
def _cast(table: Floats2, views: Ints, columns: Ints, rows: Ints, near: float, far: float, rays: Floats2) -> None:
    qd.loop_config(block_dim=256)
    for ray in range(views.shape[0]):
        view = views[ray]
        seen_x = (columns[ray] + 0.5 - table[view, CENTRE]) / table[view, FOCAL]
        seen_y = (rows[ray] + 0.5 - table[view, CENTRE + 1]) / table[view, FOCAL + 1]
        x, y = seen_x, seen_y
        for _ in range(30):  # undo the lens by fixed-point iteration; a pinhole leaves at once
            bent_x, bent_y = distort(table, view, x, y)
            if abs(seen_x - bent_x) + abs(seen_y - bent_y) < 1e-7:
                break
            # Where a strong barrel folds back there is no answer, and the ray must at least stay finite.
            x, y = qd.math.clamp(x + seen_x - bent_x, -20.0, 20.0), qd.math.clamp(y + seen_y - bent_y, -20.0, 20.0)
        parallel = table[view, ORTHOGRAPHIC]
        for axis in qd.static(range(3)):
            sideways = table[view, 4 * axis] * x - table[view, 4 * axis + 1] * y
            rays[ray, axis] = table[view, 4 * axis + 3] + parallel * sideways
            rays[ray, 3 + axis] = (1 - parallel) * sideways - table[view, 4 * axis + 2]
        rays[ray, 6], rays[ray, 7] = near, far
        shrink = qd.rsqrt(rays[ray, 3] ** 2 + rays[ray, 4] ** 2 + rays[ray, 5] ** 2)
        for axis in qd.static(range(3)):
            rays[ray, 8 + axis] = rays[ray, 3 + axis] * shrink

"""Cameras as kernels read them, and the projection of points into their images.

This is the kernel form of `Camera.project`, which needs only NumPy so that Blender can use it.
"""

from collections.abc import Sequence

import quadrants as qd
import torch
from torch import Tensor

from ...datasets.cameras import Camera
from ..runtime.kernels import Floats2

# The columns of a camera table. The first 12 are the top three rows of the camera-to-world matrix.
FOCAL, CENTRE, DISTORTION, SIZE, ORTHOGRAPHIC = 12, 14, 16, 20, 22


def camera_table(cameras: Sequence[Camera], device: torch.device) -> Tensor:
    """Pack each camera into one row of a tensor."""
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


def project_points(camera: Camera, points: Tensor) -> Tensor:
    """Return the pixel x, pixel y and camera z [3, n] of `points` [3, n]. Pixels mean nothing where z <= 0."""
    projected = points.new_empty(points.shape)
    _project_points(camera_table([camera], points.device), points.contiguous(), projected)
    return projected


@qd.func
def distort(cameras: Floats2, view: int, x: float, y: float) -> tuple:
    """Apply OpenCV's radial and tangential distortion to a point on the plane z = 1, with y down."""
    k1, k2 = cameras[view, DISTORTION], cameras[view, DISTORTION + 1]
    p1, p2 = cameras[view, DISTORTION + 2], cameras[view, DISTORTION + 3]
    r2 = x * x + y * y
    radial = 1 + r2 * (k1 + k2 * r2)
    return x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x), y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)


@qd.func
def project(cameras: Floats2, view: int, x: float, y: float, z: float) -> tuple:
    """Return a point's pixel coordinates, its camera z, its perspective scale, and whether the result is valid.

    Far outside the image the distortion polynomial folds points back towards the centre, and these are not valid.
    """
    x, y, z = x - cameras[view, 3], y - cameras[view, 7], z - cameras[view, 11]
    depth = -(cameras[view, 2] * x + cameras[view, 6] * y + cameras[view, 10] * z)
    scale = qd.select(cameras[view, ORTHOGRAPHIC] > 0, 1.0, 1 / qd.max(depth, 1e-9))
    right = (cameras[view, 0] * x + cameras[view, 4] * y + cameras[view, 8] * z) * scale
    down = -(cameras[view, 1] * x + cameras[view, 5] * y + cameras[view, 9] * z) * scale
    u, v = distort(cameras, view, right, down)
    valid = u * right + v * down >= 0.5 * (right * right + down * down)
    u = u * cameras[view, FOCAL] + cameras[view, CENTRE]
    v = v * cameras[view, FOCAL + 1] + cameras[view, CENTRE + 1]
    return u, v, depth, scale, valid


@qd.kernel(fastcache=True)
def _project_points(cameras: Floats2, points: Floats2, projected: Floats2) -> None:
    qd.loop_config(block_dim=256)
    for point in range(points.shape[1]):
        u, v, depth, _scale, _valid = project(cameras, 0, points[0, point], points[1, point], points[2, point])
        projected[0, point], projected[1, point], projected[2, point] = u, v, depth

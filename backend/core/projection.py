"""Cameras as kernels read them, and the projection of points into their images.

This is the kernel form of `Camera.project`, which needs only NumPy so that Blender can use it.
"""

from collections.abc import Sequence

import quadrants as qd
import torch
from torch import Tensor

from ...datasets.cameras import Camera
from ...datasets.distortion import fold, named_coefficients
from ..runtime.kernels import Floats2, Static

# The columns of a camera table. The first 12 are the top three rows of the camera-to-world matrix.
FOCAL, CENTRE, SIZE, ORTHOGRAPHIC, FOLD_RADIUS, DISTORTION = 12, 14, 16, 18, 19, 20
MAX_NEWTON_STEPS = 24  # Halving a step this often takes it below single precision.
NO_DISTORTION = 0.0  # Kernels skip the lens model if the fold radius has this value.


def camera_table(cameras: Sequence[Camera], device: torch.device) -> Tensor:
    """Pack each camera into one row of a tensor."""
    rows = [
        [
            *camera.camera_to_world[:3].flat,
            *(camera.focal_x, camera.focal_y, camera.centre_x, camera.centre_y),
            *(camera.width, camera.height, camera.orthographic),
            fold(tuple(camera.distortion))[0] if any(camera.distortion) else NO_DISTORTION,
            *named_coefficients(camera.distortion).values(),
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
def distort(cameras: Floats2, view: int, x: Static, y: Static) -> tuple:
    """Distort a point on the plane z = 1, with y down. Return it, and the entries xx, xy and yy of the Jacobian.

    `x` and `y` may be numbers, or SIMD vectors of them.
    """
    k1, k2, k3 = cameras[view, DISTORTION], cameras[view, DISTORTION + 1], cameras[view, DISTORTION + 4]
    k4, k5, k6 = cameras[view, DISTORTION + 5], cameras[view, DISTORTION + 6], cameras[view, DISTORTION + 7]
    p1, p2, k8 = cameras[view, DISTORTION + 2], cameras[view, DISTORTION + 3], cameras[view, DISTORTION + 8]
    r2 = x * x + y * y
    inverse = 1 / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    factor = (1 + r2 * (k1 + r2 * (k2 + r2 * (k3 + r2 * k8)))) * inverse
    slope = (k1 + r2 * (2 * k2 + r2 * (3 * k3 + r2 * 4 * k8)) - factor * (k4 + r2 * (2 * k5 + r2 * 3 * k6))) * inverse
    return (
        x * factor + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
        y * factor + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
        factor + 2 * slope * x * x + 2 * p1 * y + 6 * p2 * x,
        2 * (slope * x * y + p1 * x + p2 * y),
        factor + 2 * slope * y * y + 2 * p2 * x + 6 * p1 * y,
    )


@qd.func
def undistort(cameras: Floats2, view: int, target_x: float, target_y: float) -> tuple:
    """Invert `distort` by Newton's method, as `datasets.distortion.undistort` does."""
    x, y = target_x, target_y
    if cameras[view, FOLD_RADIUS] != NO_DISTORTION:
        x, y, step_x, step_y = 0.0, 0.0, target_x, target_y
        error = abs(target_x) + abs(target_y)
        tolerance = 2e-7 * (1 + error)
        for _ in range(MAX_NEWTON_STEPS):
            u, v, xx, xy, yy = distort(cameras, view, x + step_x, y + step_y)
            miss_x, miss_y, determinant = target_x - u, target_y - v, xx * yy - xy * xy
            if _before_fold(cameras, view, x + step_x, y + step_y, determinant) and abs(miss_x) + abs(miss_y) <= error:
                x, y, error = x + step_x, y + step_y, abs(miss_x) + abs(miss_y)
                step_x, step_y = (yy * miss_x - xy * miss_y) / determinant, (xx * miss_y - xy * miss_x) / determinant
            else:
                step_x, step_y = step_x / 2, step_y / 2
            if error < tolerance:
                break
    return x, y


@qd.func
def _before_fold(cameras: Floats2, view: int, x: float, y: float, determinant: float) -> bool:
    return x * x + y * y <= cameras[view, FOLD_RADIUS] ** 2 and determinant > 0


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
    u, v, valid = right, down, True
    if cameras[view, FOLD_RADIUS] != NO_DISTORTION:
        u, v, xx, xy, yy = distort(cameras, view, right, down)
        valid = _before_fold(cameras, view, right, down, xx * yy - xy * xy)
    u = u * cameras[view, FOCAL] + cameras[view, CENTRE]
    v = v * cameras[view, FOCAL + 1] + cameras[view, CENTRE + 1]
    return u, v, depth, scale, valid


@qd.kernel(fastcache=True)
def _project_points(cameras: Floats2, points: Floats2, projected: Floats2) -> None:
    qd.loop_config(block_dim=256)
    for point in range(points.shape[1]):
        u, v, depth, _scale, _valid = project(cameras, 0, points[0, point], points[1, point], points[2, point])
        projected[0, point], projected[1, point], projected[2, point] = u, v, depth

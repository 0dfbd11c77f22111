"""Validate the matrices, cameras and numbers that are read from a file.

Each function raises a ValueError whose text is a clause, which the caller puts into a message that names the file.
"""

from typing import Any

import numpy as np

from .cameras import Array, Camera, scale_of
from .limits import check_image_size

MAX_MAGNITUDE = 1e12  # The squares of coordinates must stay finite in single precision.


def parse_similarity(rows: Any) -> Array:
    """Parse a 3×4 or 4×4 matrix into a similarity transform [4, 4]: a rotation, a uniform scale and a translation."""
    given = np.array(rows, dtype=np.float64)
    if given.shape not in ((3, 4), (4, 4)) or not (np.abs(given) < MAX_MAGNITUDE).all():
        raise ValueError("its matrix must be 4×4 and finite")
    matrix = np.eye(4)
    matrix[: len(given)] = given
    scale = scale_of(matrix)
    if not np.abs(matrix[3] - [0, 0, 0, 1]).max() <= 1e-4:
        raise ValueError("its matrix must be given row by row, ending in 0 0 0 1")
    if scale < 1 / MAX_MAGNITUDE or np.abs(matrix[:3, :3].T @ matrix[:3, :3] / scale**2 - np.eye(3)).max() > 1e-2:
        raise ValueError("its matrix is singular, mirrored or sheared")
    return matrix


def parse_rigid_pose(rows: Any) -> Array:
    """Parse a pose and remove its scale, because a scaled camera object in Blender takes the same picture."""
    pose = parse_similarity(rows)
    if abs((scale := scale_of(pose)) - 1) > 1e-4:
        pose[:3, :3] /= scale
    return pose


def parse_int(value: Any) -> int:
    """Parse an integer, which may also be written as 800.0 or "8e2"."""
    if not float(value).is_integer():
        raise ValueError(f"{value} is not a whole number")
    return int(float(value))


def validate_camera(camera: Camera) -> Camera:
    """Return `camera` if its intrinsics are finite, its size and focal lengths positive, and its size in the limits."""
    numbers = camera.focal_x, camera.focal_y, camera.centre_x, camera.centre_y, *camera.distortion
    if not all(abs(number) < MAX_MAGNITUDE for number in numbers):
        raise ValueError("its intrinsics are not finite")
    if min(camera.width, camera.height, camera.focal_x, camera.focal_y) < 1 / MAX_MAGNITUDE:
        raise ValueError("its size and focal length must be positive")
    check_image_size(camera.width, camera.height)
    return camera

"""Cameras and matrices from the numbers in a file. Each function raises ValueError with the cause."""

from typing import Any

import numpy as np

from .cameras import Array, Camera, scale_of
from .limits import check_image_size

LARGEST_NUMBER = 1e12  # squares of coordinates must stay finite in single precision


def similarity(rows: Any) -> Array:
    given = np.array(rows, dtype=np.float64)
    if given.shape not in ((3, 4), (4, 4)) or not (np.abs(given) < LARGEST_NUMBER).all():
        raise ValueError("its matrix must be 4×4 and finite")
    matrix = np.eye(4)
    matrix[: len(given)] = given
    scale = scale_of(matrix)
    if not np.abs(matrix[3] - [0, 0, 0, 1]).max() <= 1e-4:
        raise ValueError("its matrix must be given row by row, ending in 0 0 0 1")
    if scale < 1 / LARGEST_NUMBER or np.abs(matrix[:3, :3].T @ matrix[:3, :3] / scale**2 - np.eye(3)).max() > 1e-2:
        raise ValueError("its matrix is singular, mirrored or sheared")
    return matrix


def rigid_pose(rows: Any) -> Array:
    """A scaled camera object in Blender takes the same picture, so a scale is dropped."""
    pose = similarity(rows)
    if abs((scale := scale_of(pose)) - 1) > 1e-4:
        pose[:3, :3] /= scale
    return pose


def whole_number(value: Any) -> int:
    """Also from 800.0 or "8e2"."""
    if not float(value).is_integer():
        raise ValueError(f"{value} is not a whole number")
    return int(float(value))


def checked(camera: Camera) -> Camera:
    numbers = camera.focal_x, camera.focal_y, camera.centre_x, camera.centre_y, *camera.distortion
    if not all(abs(number) < LARGEST_NUMBER for number in numbers):
        raise ValueError("its intrinsics are not finite")
    if min(camera.width, camera.height, camera.focal_x, camera.focal_y) < 1 / LARGEST_NUMBER:
        raise ValueError("its size and focal length must be positive")
    check_image_size(camera.width, camera.height)
    return camera

"""Validate the matrices, cameras and numbers that are read from a file.

Each function raises a ValueError whose text is a clause, which the caller puts into a message that names the file.
"""

import math
import re
from typing import Any

import numpy as np

from .cameras import Array, Camera, scale_of
from .limits import check_image_size

MAX_MAGNITUDE = 1e12  # The squares of coordinates must stay finite in single precision.


def parse_similarity(rows: Any) -> Array:
    """Parse a 3×4 or 4×4 matrix into a similarity transform [4, 4]: a rotation, a uniform scale and a translation."""
    matrix = _parse_matrix(rows)
    _require_rotation(matrix[:3, :3], scale_of(matrix))
    return matrix


def parse_rigid_pose(rows: Any, notes: list[str] | None = None) -> Array:
    """Parse a pose and give its axes unit length. If their lengths differed, say so in `notes`.

    A scaled camera object in Blender takes the same picture, and look-at scripts often leave two axes unnormalised.
    """
    pose = _parse_matrix(rows)
    lengths = np.linalg.norm(pose[:3, :3], axis=0)
    _require_rotation(pose[:3, :3], lengths)
    if np.abs(lengths - 1).max() > 1e-4:
        pose[:3, :3] /= lengths
    if notes is not None and lengths.min() < 0.99 * lengths.max():
        notes.append("Some poses have axes that are at right angles but not of unit length. They are normalised.")
    return pose


def _parse_matrix(rows: Any) -> Array:
    given = np.array(rows, dtype=np.float64)
    if given.shape not in ((3, 4), (4, 4)) or not (np.abs(given) < MAX_MAGNITUDE).all():
        raise ValueError("its matrix must be 4×4 and finite")
    matrix = np.eye(4)
    matrix[: len(given)] = given
    if not np.abs(matrix[3] - [0, 0, 0, 1]).max() <= 1e-4:
        raise ValueError("its matrix must be given row by row, ending in 0 0 0 1")
    return matrix


def _require_rotation(axes: Array, lengths: Array | float) -> None:
    """Raise ValueError unless the columns of `axes`, divided by `lengths`, form a rotation."""
    if np.min(lengths) > 1 / MAX_MAGNITUDE:
        unit = axes / lengths
        if np.abs(unit.T @ unit - np.eye(3)).max() <= 1e-2 and np.linalg.det(unit) > 0:
            return
    raise ValueError("its matrix is singular, mirrored or sheared")


def parse_float(text: str) -> float:
    """Parse a number. Windows programs print those that are not finite as -nan(ind) or 1.#INF, which give NaN."""
    try:
        return float(text)
    except ValueError:
        if re.fullmatch(r"[-+]?(nan\(\w*\)|1\.#(ind|inf|[qs]nan)\d*)", text, re.I):
            return math.nan
        raise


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

"""Estimate a dataset's up direction from the orientation of its cameras."""

import math

import numpy as np

from .cameras import Array, Camera

SNAP_ANGLE = math.radians(4)  # An estimate this close to an axis means that the dataset was made with that axis up.


def up_vector(cameras: list[Camera]) -> Array:
    """Return the unit up direction about which the cameras have the least roll."""
    rights, ups = (np.array([camera.camera_to_world[:3, axis] for camera in cameras]) for axis in (0, 1))
    # Up should be perpendicular to every right vector. If all the cameras face one way, a whole plane of directions is,
    # and the small regularising term picks the one nearest to the cameras' mean up vector.
    up = np.linalg.solve(rights.T @ rights / len(cameras) + 0.01 * np.eye(3), ups.mean(0))
    if np.linalg.norm(up) < 1e-6:
        return np.array([0.0, 0.0, 1.0])
    up /= np.linalg.norm(up)
    return up.round() if np.abs(up).max() > math.cos(SNAP_ANGLE) else up


def upright_rotation(cameras: list[Camera]) -> Array:
    """Return the rotation [4, 4] about the origin that turns the cameras' up to +z. It is the identity if up is +z."""
    up = up_vector(cameras)
    right = np.eye(3)[np.abs(up[:2]).argmin()]
    right = right - up * (right @ up)
    right /= np.linalg.norm(right)
    matrix = np.eye(4)
    matrix[:3, :3] = right, np.cross(up, right), up
    return matrix

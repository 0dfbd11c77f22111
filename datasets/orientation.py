"""Which way is up in a dataset, judged by how its cameras are held."""

import math

import numpy as np

from .cameras import Array, Camera

SNAP = math.radians(4)  # this near to an axis, the dataset was made with that axis up


def up_vector(cameras: list[Camera]) -> Array:
    """The unit direction about which the cameras have least roll."""
    rights, ups = (np.array([camera.camera_to_world[:3, axis] for camera in cameras]) for axis in (0, 1))
    # The small term decides for cameras that all face one way, whose right vectors leave a whole plane open.
    up = np.linalg.solve(rights.T @ rights / len(cameras) + 0.01 * np.eye(3), ups.mean(0))
    if np.linalg.norm(up) < 1e-6:
        return np.array([0.0, 0.0, 1.0])
    up /= np.linalg.norm(up)
    return up.round() if np.abs(up).max() > math.cos(SNAP) else up


def upright(cameras: list[Camera]) -> Array:
    """The rotation [4, 4] about the origin that turns their up to +z. The identity if it is already."""
    up = up_vector(cameras)
    right = np.eye(3)[np.abs(up[:2]).argmin()]
    right = right - up * (right @ up)
    right /= np.linalg.norm(right)
    matrix = np.eye(4)
    matrix[:3, :3] = right, np.cross(up, right), up
    return matrix

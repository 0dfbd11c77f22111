"""The floor or table that a photographed subject stands on. It is often too plain for the photos to place it."""

import math

import numpy as np

from ..datasets.cameras import Array, Camera
from ..datasets.orientation import up_of

TRIALS, MOST_POINTS = 2000, 4000
STEEPEST = math.radians(15)  # from level, as the cameras were held
THICKNESS = 0.02  # over the subject's radius
LEAST_ON, MOST_BELOW = 0.03, 0.02  # shares of the points
LEAST_BEYOND = 3  # points


def find_ground(cameras: list[Camera], points: Array) -> Array | None:
    """The level plane that holds most points, with the rest and all the cameras above it, as (normal, -offset).

    Cameras and points are placed, so that the subject has a radius of 1.
    """
    random, up = np.random.default_rng(0), up_of(cameras)
    points = random.permutation(points)[:MOST_POINTS]
    lowest = points[np.argsort(points @ up)[: max(len(points) // 3, 3)]]
    first, second, third = lowest[random.integers(len(lowest), size=(3, TRIALS))]
    normals = np.cross(second - first, third - first)
    normals *= np.sign(normals @ up)[:, None] / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12)
    planes = np.column_stack([normals, -np.einsum("ij,ij->i", normals, first)])[normals @ up > math.cos(STEEPEST)]
    heights, eyes = (
        planes[:, :3] @ each.T + planes[:, 3:] for each in (points, np.array([camera.position for camera in cameras]))
    )
    within = np.abs(heights) < THICKNESS
    on = within.mean(1)
    on *= ((heights < -3 * THICKNESS).mean(1) < MOST_BELOW) & (eyes.min(1) > THICKNESS)
    # A subject's own underside is no ground, so the plane must reach out beyond it.
    on *= (within & (np.linalg.norm(points, axis=1) > 1)).sum(1) >= LEAST_BEYOND
    return planes[on.argmax()] if len(planes) and on.max() >= LEAST_ON else None

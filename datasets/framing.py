"""Fit a subject into the NeRF paper's coordinates: at the origin, inside ±1.5, with cameras about 4 units away."""

import math
from itertools import combinations

import numpy as np

from .cameras import Array, Camera, similarity_from
from .rigs import ANGLE_X, RIG_DISTANCE

FILL_FRACTION = 0.97  # The subject fills this much of the image's shorter side. The rest is room for the pixel filter.


def fit_subject(points: Array, width: int, height: int) -> Array:
    """Return the `dataset_to_scene` at which scene `points` [n, 3] fill the image, unclipped from any direction."""
    centre, radius = enclosing_sphere(points)
    half_angle = math.atan(FILL_FRACTION * math.tan(ANGLE_X / 2) * min(1, height / width))
    return similarity_from(radius / (RIG_DISTANCE * math.sin(half_angle)), centre)


def fit_subject_to_cameras(points: Array, cameras: list[Camera]) -> Array:
    """Return the `dataset_to_scene` for `points` [n, 3] and cameras that are already placed in the scene.

    In the dataset's coordinates, the cameras' mean distance from the origin is the paper's distance or less.
    """
    fitted = fit_subject(points, 1, 1)
    distance = np.mean([np.linalg.norm(camera.position - fitted[:3, 3]) for camera in cameras])
    return similarity_from(max(fitted[0, 0], float(distance) / RIG_DISTANCE), fitted[:3, 3])


def enclosing_sphere(points: Array) -> tuple[Array, float]:
    """Return the centre and radius of the minimum enclosing sphere of `points` [n, 3].

    At most four support points define the sphere. Each iteration adds the farthest point and solves for them again.
    """
    support, centre, radius = points[:1], points[0], 0.0
    for _ in range(64):  # About six iterations suffice. The limit guards against rounding errors.
        farthest = points[_squared_distances(points, centre).argmax()]
        if np.linalg.norm(farthest - centre) <= radius * (1 + 1e-6):
            break
        support, centre, radius = _sphere_through(farthest, support)
    return centre, math.sqrt(_squared_distances(points, centre).max())


def _sphere_through(point: Array, others: Array) -> tuple[Array, Array, float]:
    """Find the smallest sphere through `point` that holds a few `others`. Return its support, centre and radius."""
    spheres = []
    for count in range(1, min(len(others), 3) + 1):
        for chosen in combinations(others, count):
            chords = np.array(chosen) - point
            centre = point + np.linalg.lstsq(chords, (chords**2).sum(1) / 2, rcond=None)[0]
            radius = math.sqrt(_squared_distances(np.vstack([others, point]), centre).max())
            spheres.append((np.vstack([*chosen, point]), centre, radius))
    return min(spheres, key=lambda sphere: sphere[2])


def _squared_distances(points: Array, centre: Array) -> Array:
    offsets = points - centre
    return np.einsum("ij,ij->i", offsets, offsets)

"""Fitting a subject into the paper's frame: at the origin, inside ±1.5, with cameras about 4 away."""

import math
from itertools import combinations

import numpy as np

from .cameras import Array, Camera, similarity_from
from .rigs import ANGLE_X, DISTANCE

FILL = 0.97  # of the frame's shorter side; the rest is room for the pixel filter


def framing(points: Array, width: int, height: int) -> Array:
    """The `dataset_to_scene` that makes scene `points` [n, 3] as large as they can be, unclipped from any side."""
    centre, radius = enclosing_sphere(points)
    half_angle = math.atan(FILL * math.tan(ANGLE_X / 2) * min(1, height / width))
    return similarity_from(radius / (DISTANCE * math.sin(half_angle)), centre)


def framing_for(points: Array, cameras: list[Camera]) -> Array:
    """For cameras that already stand in the scene. On average they end at the paper's distance, or nearer."""
    fitted = framing(points, 1, 1)
    distance = np.mean([np.linalg.norm(camera.position - fitted[:3, 3]) for camera in cameras])
    return similarity_from(max(fitted[0, 0], float(distance) / DISTANCE), fitted[:3, 3])


def enclosing_sphere(points: Array) -> tuple[Array, float]:
    """Centre and radius of the smallest sphere that holds every point. At most four of them decide it."""
    deciding, centre, radius = points[:1], points[0], 0.0
    for _ in range(64):  # it takes about six rounds; the limit is for rounding errors
        outlier = points[_squared_distances(points, centre).argmax()]
        if np.linalg.norm(outlier - centre) <= radius * (1 + 1e-6):
            break
        deciding, centre, radius = _sphere_through(outlier, deciding)
    return centre, math.sqrt(_squared_distances(points, centre).max())


def _sphere_through(point: Array, others: Array) -> tuple[Array, Array, float]:
    """The smallest sphere through `point` that holds a few `others`: the points on it, its centre and its radius."""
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

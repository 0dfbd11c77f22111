"""Where a capture's cameras stand. Every pose is in the paper's frame: z up, aimed at the origin, no roll."""

import math
from typing import Literal

import numpy as np

from .cameras import Array, Camera, look_at, similarity_from

Layout = Literal["hemisphere", "sphere"]

# Measured on the published Realistic Synthetic files.
DISTANCE = 4.031128874
ANGLE_X = 0.6911112070083618
SPIRAL_TOP, SPIRAL_BOTTOM = math.radians(47.232), math.radians(7.125)
SPIRAL_LAG = 1 / 200  # their elevation trails their azimuth by one of the 200 views

STEEPEST = math.radians(89)  # at the pole, "no roll" means nothing
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
FILL = 0.97  # of the frame's shorter side; the rest is room for the pixel filter


def rig(layout: Layout, counts: dict[str, int], width: int, height: int, seed: int) -> dict[str, list[Camera]]:
    """The cameras of each split that has any. One split's poses do not depend on another's count."""
    poses = {
        "train": scattered_poses(layout, counts["train"], np.random.default_rng([seed, 0])),
        "val": scattered_poses(layout, counts["val"], np.random.default_rng([seed, 1])),
        "test": spiral_poses(layout, counts["test"]),
    }
    return {
        split: [Camera.from_angle(pose, width, height, ANGLE_X) for pose in split_poses]
        for split, split_poses in poses.items()
        if split_poses
    }


def scattered_poses(layout: Layout, count: int, random: np.random.Generator) -> list[Array]:
    """Even by area, in random order. A jittered Fibonacci lattice leaves none of the gaps of independent draws."""
    top = math.sin(STEEPEST)
    bottom = -top if layout == "sphere" else 0.0
    bands = random.permutation(count)
    heights = bottom + (top - bottom) * (bands + random.random(count)) / count
    azimuths = bands * GOLDEN_ANGLE + random.uniform(0, math.tau)
    return [_pose(azimuth, math.asin(height)) for azimuth, height in zip(azimuths, heights, strict=True)]


def spiral_poses(layout: Layout, count: int) -> list[Array]:
    """The paper's test path: two turns, down and up again. On a sphere it dips as far below as it starts above."""
    bottom = -SPIRAL_TOP if layout == "sphere" else SPIRAL_BOTTOM
    along = np.linspace(0, 1, count, endpoint=False)
    elevations = bottom + (SPIRAL_TOP - bottom) * (1 + np.cos(math.tau * (along - SPIRAL_LAG))) / 2
    return [_pose(*angles) for angles in zip(math.pi / 2 + 2 * math.tau * along, elevations, strict=True)]


def framing(points: Array, width: int, height: int) -> Array:
    """The `dataset_to_scene` that makes scene `points` [n, 3] as large as they can be, unclipped from any side."""
    centre, radius = enclosing_sphere(points)
    half_angle = math.atan(FILL * math.tan(ANGLE_X / 2) * min(1, height / width))
    return similarity_from(radius / (DISTANCE * math.sin(half_angle)), centre)


def enclosing_sphere(points: Array) -> tuple[Array, float]:
    """Centre and radius of a sphere that holds every point, within about 1% of the smallest."""
    centre = points[0]
    outliers = np.empty((0, 3))
    for _ in range(16):  # a few far points decide the sphere, so the inner loop need not see the rest
        outliers = np.vstack([outliers, _farthest(points, centre)])
        for step in range(1, 400):  # Bădoiu and Clarkson's iteration
            centre = centre + (_farthest(outliers, centre) - centre) / (step + 1)
    return centre, float(np.linalg.norm(_farthest(points, centre) - centre))


def _farthest(points: Array, centre: Array) -> Array:
    offsets = points - centre
    return points[np.einsum("ij,ij->i", offsets, offsets).argmax()]


def _pose(azimuth: float, elevation: float) -> Array:
    level = math.cos(elevation)
    direction = np.array([level * math.cos(azimuth), level * math.sin(azimuth), math.sin(elevation)])
    return look_at(DISTANCE * direction, np.zeros(3))

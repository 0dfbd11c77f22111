"""Where an unbounded scene may have anything. With no hull, this is what keeps fog from gathering among the cameras."""

import math

import numpy as np
import torch

from ...datasets.cameras import Array, Camera
from ...datasets.orientation import up_vector
from ..core.contraction import REACH
from .visual_hull import VoxelMask

CELLS, MOST_CAMERAS = 48, 100
CELL = 2 * REACH / CELLS
DOMINANCE = 0.35  # of the rays through a point, the most that may come from one camera
ELBOW_ROOM = 0.3  # around each camera, over its distance from the subject
FAR = 1.5  # over the cameras' distance. Beyond it, one camera's word is taken


def open_space(cameras: list[Camera], ground: Array | None, device: torch.device) -> VoxelMask:
    """For placed cameras, in the contracted space."""
    centres = (np.indices((CELLS,) * 3).reshape(3, -1).T + 0.5) * CELL - REACH
    cross = (np.abs(centres) > 1 + CELL).sum(1) <= 1  # the cube and its six slabs, with a margin for their seams
    points = _uncontracted(centres[cross])
    total, strongest, crowded = np.zeros(len(points)), np.zeros(len(points)), np.zeros(len(points), bool)
    for camera in cameras[:: -(-len(cameras) // MOST_CAMERAS)]:
        squares = np.square(points - camera.position).sum(1)
        rays = camera.sees(points) / np.maximum(squares, 1e-6)
        total, strongest = total + rays, np.maximum(strongest, rays)
        crowded |= squares < ELBOW_ROOM**2 * (camera.position @ camera.position)
    far = np.linalg.norm(points, axis=1) > FAR * np.median([np.linalg.norm(camera.position) for camera in cameras])
    is_open = (far | (strongest < max(DOMINANCE, 3 / len(cameras)) * total)) & ~crowded
    cross[cross] = is_open if ground is None else is_open | (_cells_above(ground, centres[cross]) < 1)
    return VoxelMask(torch.from_numpy(cross).view((CELLS,) * 3).to(device), np.full(3, -REACH), CELL)


def solidity(ground: Array | None, points: Array) -> Array:
    """From 0 to 1, how opaque contracted points start. What nothing else explains is to be sky or ground."""
    sky = np.abs(points).max(1) > REACH - 1.5 * CELL
    return sky if ground is None else np.maximum(sky, np.clip(0.5 - _cells_above(ground, points) / 2, 0, 1))


def _cells_above(ground: Array, points: Array) -> Array:
    true = _uncontracted(points)
    return (true @ ground[:3] + ground[3]) / (CELL * np.abs(true).max(1).clip(min=1))


def _uncontracted(points: Array) -> Array:
    largest = np.abs(points).max(1, keepdims=True).clip(1, REACH - 1e-3)
    return points.clip(-1, 1) * (REACH - 1) / (REACH - largest)


TRIALS, MOST_POINTS = 2000, 4000
STEEPEST = math.radians(15)  # from level, as the cameras were held
THICKNESS = 0.02  # over the subject's radius
LEAST_ON, MOST_BELOW = 0.03, 0.02  # shares of the points
LEAST_BEYOND = 3  # points


def find_ground(cameras: list[Camera], points: Array) -> Array | None:
    """The level plane that holds most points, with the rest and all the cameras above it, as (normal, -offset).

    Cameras and points are placed, so that the subject has a radius of 1.
    """
    random, up = np.random.default_rng(0), up_vector(cameras)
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

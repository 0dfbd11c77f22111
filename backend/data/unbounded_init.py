"""The first state of an unbounded scene, which has no visual hull to start from.

It starts as thin fog in front of an opaque sky, and an opaque ground if the dataset's points show one. Space close to
the cameras is left out of the grid for good, since fog there would become floaters. Cameras and points are in the
field's coordinates, in which the subject has a radius of 1.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray

from ...datasets.cameras import Array, Camera
from ..core.contraction import CONTRACTED_EXTENT, uncontract
from ..core.voxel_mask import VoxelMask

RESOLUTION = 48
VOXEL_SIZE = 2 * CONTRACTED_EXTENT / RESOLUTION
MAX_CAMERAS = 100  # a larger set is subsampled
CAMERA_CLEARANCE = 0.3  # the empty radius around a camera, as a fraction of its distance from the subject
PATH_NEIGHBOURS = 3  # the space between a camera and this many of its nearest neighbours is empty too
# A point is left out if one camera casts more than this fraction of the rays through it: a floater there would go
# unnoticed by the others.
MAX_SINGLE_CAMERA_FRACTION = 0.35
BACKGROUND_DISTANCE = 1.5  # beyond this multiple of the cameras' distance, even a point that one camera sees is kept

RANSAC_TRIALS, RANSAC_POINTS = 2000, 4000
MAX_GROUND_TILT = math.radians(15)  # from the level
INLIER_DISTANCE = 0.02
MIN_INLIER_FRACTION, MAX_FRACTION_BELOW = 0.03, 0.02
MIN_INLIERS_OUTSIDE = 3  # a subject's flat underside is not the ground, so the plane must reach beyond the subject


def initial_occupancy(cameras: list[Camera], ground: Array | None, device: torch.device) -> VoxelMask:
    """Return the voxels of contracted space that may hold something."""
    centres = (np.indices((RESOLUTION,) * 3).reshape(3, -1).T + 0.5) * VOXEL_SIZE - CONTRACTED_EXTENT
    # Contraction fills only the inner cube and its six slabs. One voxel of margin covers the seams between slabs.
    occupied = (np.abs(centres) > 1 + VOXEL_SIZE).sum(1) <= 1
    points = uncontract(centres[occupied])
    total_rays, most_rays = np.zeros((2, len(points)))
    sample = cameras[:: -(-len(cameras) // MAX_CAMERAS)]
    for camera in sample:
        squared_distances = np.square(points - camera.position).sum(1)
        ray_density = camera.sees(points) / np.maximum(squared_distances, 1e-6)
        total_rays, most_rays = total_rays + ray_density, np.maximum(most_rays, ray_density)
    near_camera = _near_camera_path(np.array([camera.position for camera in sample]), points)
    camera_distance = np.median([np.linalg.norm(camera.position) for camera in cameras])
    in_background = np.linalg.norm(points, axis=1) > BACKGROUND_DISTANCE * camera_distance
    # With few cameras, one may cast up to three times its even share of the rays.
    seen_by_several = most_rays < max(MAX_SINGLE_CAMERA_FRACTION, 3 / len(cameras)) * total_rays
    kept = (in_background | seen_by_several) & ~near_camera
    occupied[occupied] = kept if ground is None else kept | (_voxels_above(ground, centres[occupied]) < 1)
    mask = torch.from_numpy(occupied).view((RESOLUTION,) * 3).to(device)
    return VoxelMask(mask, np.full(3, -CONTRACTED_EXTENT), VOXEL_SIZE)


def _near_camera_path(positions: Array, points: Array) -> NDArray[np.bool_]:
    """Flag the points near a camera, or near the arcs about the subject that join it to its nearest neighbours.

    Held-out views and orbits stand on those arcs, which a few cameras far apart would not keep clear.
    """
    distances = np.linalg.norm(positions, axis=1)
    neighbours = np.linalg.norm(positions[:, None] - positions, axis=2).argsort(1)[:, 1 : 1 + PATH_NEIGHBOURS]
    stops, radii = [positions], [distances]
    for t in (0.25, 0.5):
        radii.append(((1 - t) * distances[:, None] + t * distances[neighbours]).ravel())
        chord = ((1 - t) * positions[:, None] + t * positions[neighbours]).reshape(-1, 3)
        stops.append(chord * (radii[-1] / np.linalg.norm(chord, axis=1).clip(1e-9))[:, None])
    is_near = np.zeros(len(points), bool)
    squared_norms = np.square(points).sum(1)
    for stop, radius in zip(np.concatenate(stops), np.concatenate(radii), strict=True):
        is_near |= squared_norms - points @ (2 * stop) < (CAMERA_CLEARANCE**2 - 1) * radius**2
    return is_near


def initial_solidity(ground: Array | None, points: Array) -> Array:
    """Return 0 for contracted points that start as fog, and 1 for those of the sky and the ground.

    A pixel that nothing else explains is then painted onto one of those two, instead of onto a floater.
    """
    sky = (np.abs(points).max(1) > CONTRACTED_EXTENT - 1.5 * VOXEL_SIZE).astype(np.float64)
    return sky if ground is None else np.maximum(sky, np.clip(0.5 - _voxels_above(ground, points) / 2, 0, 1))


def find_ground(cameras: list[Camera], points: Array, up: Array) -> Array | None:
    """Fit the floor or table under the subject by RANSAC. It is often too plain for the photos alone to place it.

    Returns (a, b, c, d) such that ax + by + cz + d is the height above the plane, or None if no plane fits. The plane
    must be nearly level, with all the cameras and nearly all the points above it.
    """
    random = np.random.default_rng(0)
    points = random.permutation(points)[:RANSAC_POINTS]
    lowest = points[np.argsort(points @ up)[: max(len(points) // 3, 3)]]
    first, second, third = lowest[random.integers(len(lowest), size=(3, RANSAC_TRIALS))]
    normals = np.cross(second - first, third - first)
    normals *= np.sign(normals @ up)[:, None] / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12)
    planes = np.column_stack([normals, -np.einsum("ij,ij->i", normals, first)])
    planes = planes[normals @ up > math.cos(MAX_GROUND_TILT)]
    positions = np.array([camera.position for camera in cameras])
    heights, camera_heights = (planes[:, :3] @ each.T + planes[:, 3:] for each in (points, positions))
    inliers = np.abs(heights) < INLIER_DISTANCE
    scores = inliers.mean(1)
    scores *= (heights < -3 * INLIER_DISTANCE).mean(1) < MAX_FRACTION_BELOW
    scores *= camera_heights.min(1) > INLIER_DISTANCE
    scores *= (inliers & (np.linalg.norm(points, axis=1) > 1)).sum(1) >= MIN_INLIERS_OUTSIDE
    return planes[scores.argmax()] if len(planes) and scores.max() >= MIN_INLIER_FRACTION else None


def _voxels_above(ground: Array, contracted_points: Array) -> Array:
    """Return the points' heights above the ground in voxels, which grow with the distance from the origin."""
    points = uncontract(contracted_points)
    return (points @ ground[:3] + ground[3]) / (VOXEL_SIZE * np.abs(points).max(1).clip(min=1))

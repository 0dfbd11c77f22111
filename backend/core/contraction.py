"""Scene contraction, which maps all of space into the cube ±2. This is the piecewise-projective form of MERF
(Reiser et al. 2023).

The cube ±1 stays as it is. The space beyond each of its six faces is projected towards the origin into a slab on that
face, with depth spaced evenly in disparity. A ray stays straight within each of these seven regions, so it is marched
as up to seven straight segments.
"""

import numpy as np
import quadrants as qd
import torch
from torch import Tensor

from ...datasets.cameras import Array

CONTRACTED_EXTENT = 2.0
MAX_DISTANCE = 1e4  # rays end this far from the origin
MAX_SEGMENTS = 7
# Regions overlap by this factor. Otherwise a ray that runs along a border would cross it again and again.
REGION_OVERLAP = 1.0005
BORDER_OFFSET = 1e-4  # a segment starts this far past the border, relative to its distance from the origin


def uncontract(points: Array) -> Array:
    """Map contracted points [n, 3] back to the points that they stand for."""
    largest = np.abs(points).max(1, keepdims=True).clip(1, CONTRACTED_EXTENT - 1e-3)
    return points.clip(-1, 1) * (CONTRACTED_EXTENT - 1) / (CONTRACTED_EXTENT - largest)


def contains_contracted(occupied: Tensor, points: Tensor) -> Tensor:
    """Return which points [n, 3] are contracted into the `occupied` voxels [side, side, side] of the cube ±2."""
    largest = points.abs().amax(1, keepdim=True).clamp_min(1)
    contracted = torch.where(
        points.abs() < largest, points / largest, points.sign() * (CONTRACTED_EXTENT - 1 / largest)
    )
    voxels = ((contracted / CONTRACTED_EXTENT + 1) / 2 * len(occupied)).long().clamp(0, len(occupied) - 1)
    return occupied[voxels.unbind(1)]


@qd.func
def region_normal(x: float, y: float, z: float) -> tuple:
    """Identify a point's region by the outward normal of the face that it lies beyond. Inside the cube it is zero."""
    normal_x, normal_y, normal_z, largest = 0.0, 0.0, 0.0, qd.max(abs(x), abs(y), abs(z))
    if largest > 1:
        if abs(x) >= largest:
            normal_x = qd.select(x > 0, 1.0, -1.0)
        elif abs(y) >= largest:
            normal_y = qd.select(y > 0, 1.0, -1.0)
        else:
            normal_z = qd.select(z > 0, 1.0, -1.0)
    return normal_x, normal_y, normal_z


@qd.func
def contract(x: float, y: float, z: float, normal_x: float, normal_y: float, normal_z: float) -> tuple:
    """Contract a point by the map of the given region. Also returns the factor by which it is scaled sideways."""
    scale = 1 / qd.max(x * normal_x + y * normal_y + z * normal_z, 1.0)
    outward = (CONTRACTED_EXTENT - 1) * (1 - scale)
    return x * scale + outward * normal_x, y * scale + outward * normal_y, z * scale + outward * normal_z, scale


@qd.func
def _time_to_zero(value: float, slope: float) -> float:
    return qd.select(slope < -1e-12, qd.max(value, 0.0) / qd.max(-slope, 1e-12), 1e30)


@qd.func
def region_exit(
    x: float, y: float, z: float, dx: float, dy: float, dz: float, normal_x: float, normal_y: float, normal_z: float
) -> float:
    """Return the t at which a ray from (x, y, z) leaves the given region.

    Within a region, the depth along its normal is at least 1, |x|, |y| and |z|. The inner cube has a constant depth of
    1.
    """
    depth = qd.max(x * normal_x + y * normal_y + z * normal_z, 1.0)
    slope = dx * normal_x + dy * normal_y + dz * normal_z
    t = qd.min(_time_to_zero(depth - 1, slope), _time_to_zero(MAX_DISTANCE - depth, -slope))
    depth, slope = depth * REGION_OVERLAP, slope * REGION_OVERLAP
    t = qd.min(t, _time_to_zero(depth - x, slope - dx), _time_to_zero(depth + x, slope + dx))
    t = qd.min(t, _time_to_zero(depth - y, slope - dy), _time_to_zero(depth + y, slope + dy))
    return qd.min(t, _time_to_zero(depth - z, slope - dz), _time_to_zero(depth + z, slope + dz))

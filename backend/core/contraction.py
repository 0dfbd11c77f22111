"""All of space within ±2, by the piecewise projective contraction of MERF (Reiser et al. 2023).

The cube of ±1 stays as it is. What lies beyond each face is seen in perspective from the origin, and fills a slab on
that face, evenly in disparity. A ray is straight in each of these seven regions, so it is marched piece by piece.
"""

import quadrants as qd

REACH = 2.0
FARTHEST = 1e4
MOST_PIECES = 7
OVERLAP = 1.0005  # of the regions, or a ray that runs along a border would cross it again and again
NUDGE = 1e-4  # past a border, relative to the distance from the origin


@qd.func
def face_beyond(x: float, y: float, z: float) -> tuple:
    """The outward normal of the face that a point lies beyond, or zeros inside the cube."""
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
    """The point, by the map of the region of `face_beyond`, and the factor by which it has shrunk sideways."""
    shrink = 1 / qd.max(x * normal_x + y * normal_y + z * normal_z, 1.0)
    outward = (REACH - 1) * (1 - shrink)
    return x * shrink + outward * normal_x, y * shrink + outward * normal_y, z * shrink + outward * normal_z, shrink


@qd.func
def _until_zero(value: float, slope: float) -> float:
    return qd.select(slope < -1e-12, qd.max(value, 0.0) / qd.max(-slope, 1e-12), 1e30)


@qd.func
def region_exit(
    x: float, y: float, z: float, dx: float, dy: float, dz: float, normal_x: float, normal_y: float, normal_z: float
) -> float:
    """How far, in t, a ray goes on in the region of its point. There the depth is at least 1, |x|, |y| and |z|."""
    depth = qd.max(x * normal_x + y * normal_y + z * normal_z, 1.0)
    slope = dx * normal_x + dy * normal_y + dz * normal_z
    t = qd.min(_until_zero(depth - 1, slope), _until_zero(FARTHEST - depth, -slope))
    depth, slope = depth * OVERLAP, slope * OVERLAP
    t = qd.min(t, _until_zero(depth - x, slope - dx), _until_zero(depth + x, slope + dx))
    t = qd.min(t, _until_zero(depth - y, slope - dy), _until_zero(depth + y, slope + dy))
    return qd.min(t, _until_zero(depth - z, slope - dz), _until_zero(depth + z, slope + dz))

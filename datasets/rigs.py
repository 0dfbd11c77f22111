"""Camera rigs: where a capture's cameras are placed.

Every pose is in the NeRF paper's coordinates: z is up, and the camera looks at the origin with no roll.
"""

import math

import numpy as np

from .cameras import Array, Camera, look_at

# These values were measured on the published Realistic Synthetic (NeRF-synthetic) files.
RIG_DISTANCE = 4.031128874  # from each camera to the origin
ANGLE_X = 0.6911112070083618  # the horizontal field of view, in radians
SPIRAL_TOP, SPIRAL_BOTTOM = 47.232, 7.125  # the highest and lowest elevation of the test path, in degrees
SPIRAL_LAG = 1 / 200  # On the test path, the elevation trails the azimuth by one of the 200 views.

MAX_ELEVATION = 89.0  # Roll is undefined at the poles, so cameras stop a degree short of them.
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
# The forward grid's half-width and half-height put its edges 20° and 15° off its axis.
GRID_HALF_SIZE = np.array([0.36, 0.27]) * RIG_DISTANCE
# When splits follow one path, each starts this fraction of a step along it. The differences between the phases are
# irrational, so no two splits ever have a pose in common.
SPLIT_PHASES = {"train": (math.sqrt(5) - 1) / 2, "val": math.sqrt(2) - 1, "test": 0.0}

ElevationRange = tuple[float, float]  # the lowest and highest elevation, in degrees


def build_rig(
    layout: str,
    counts: dict[str, int],
    width: int,
    height: int,
    seed: int,
    spacing: str = "even",
    elevation: ElevationRange | None = None,
    azimuth: float = 0.0,
) -> dict[str, list[Camera]]:
    """Return the cameras of each split whose count is not zero. `elevation` and `azimuth` are in degrees.

    Each split has its own random stream, so its poses do not depend on another split's count.
    """
    cosine, sine = math.cos(math.radians(azimuth)), math.sin(math.radians(azimuth))
    rotation = np.eye(4)
    rotation[:2, :2] = [[cosine, -sine], [sine, cosine]]
    cameras = {}
    for stream, split in enumerate(SPLIT_PHASES):
        count, rng = counts[split], np.random.default_rng([seed, stream])
        if count == 0:
            continue
        if layout == "forward":
            poses = forward_poses(split, count, rng)
        elif layout == "spiral" or split == "test":
            poses = spiral_poses(layout, count, elevation, SPLIT_PHASES[split])
        else:
            poses = scattered_poses(layout, count, rng, spacing, elevation)
        cameras[split] = [Camera.from_angle(rotation @ pose, width, height, ANGLE_X) for pose in poses]
    return cameras


def scattered_poses(
    layout: str, count: int, rng: np.random.Generator, spacing: str = "even", elevation: ElevationRange | None = None
) -> list[Array]:
    """Scatter poses over a sphere or hemisphere, uniformly by area and in random order.

    Even spacing uses a jittered Fibonacci lattice, which avoids the gaps that independent random draws leave.
    """
    bottom, top = np.sin(_clamped_radians(elevation or (-90 if layout == "sphere" else 0, 90)))
    if spacing == "even":
        strata = rng.permutation(count)
        fractions = (strata + rng.random(count)) / count
        azimuths = strata * GOLDEN_ANGLE + rng.uniform(0, math.tau)
    else:
        fractions, azimuths = rng.random(count), rng.uniform(0, math.tau, count)
    return [
        _orbit_pose(*angles) for angles in zip(azimuths, np.arcsin(bottom + (top - bottom) * fractions), strict=True)
    ]


def spiral_poses(layout: str, count: int, elevation: ElevationRange | None = None, phase: float = 0.0) -> list[Array]:
    """Return poses on the paper's test path, which goes down and up again in two turns about the subject.

    In the sphere layout, the path dips as far below the equator as it starts above it.
    """
    bottom, top = _clamped_radians(elevation or (-SPIRAL_TOP if layout == "sphere" else SPIRAL_BOTTOM, SPIRAL_TOP))
    turns = 2 if top > bottom else 1  # At a constant elevation, a second turn would repeat the first.
    progress = (np.arange(count) + phase) / count
    elevations = bottom + (top - bottom) * (1 + np.cos(math.tau * (progress - SPIRAL_LAG))) / 2
    return [_orbit_pose(*angles) for angles in zip(math.pi / 2 + turns * math.tau * progress, elevations, strict=True)]


def forward_poses(split: str, count: int, rng: np.random.Generator) -> list[Array]:
    """Return forward-facing poses on a plane in front of the subject.

    Training views form a grid. Validation views lie at random inside it, and test views follow an ellipse inside it.
    """
    if split == "train":
        rows = np.array_split(np.arange(count), round(math.sqrt(count * GRID_HALF_SIZE[1] / GRID_HALF_SIZE[0])))
        heights = _bin_centres(len(rows))[::-1]
        offsets = np.array([(x, z) for z, row in zip(heights, rows, strict=True) for x in _bin_centres(len(row))])
    elif split == "val":
        offsets = rng.uniform(-0.7, 0.7, (count, 2))
    else:
        angles = math.tau * (np.arange(count) + SPLIT_PHASES["train"]) / count
        offsets = 0.6 * np.stack([np.cos(angles), np.sin(angles)], 1)
    return [look_at(np.array([x, -RIG_DISTANCE, z]), np.zeros(3)) for x, z in offsets * GRID_HALF_SIZE]


def _bin_centres(count: int) -> Array:
    """Return the centres of `count` equal parts of [-1, 1]."""
    return np.linspace(-1, 1, 2 * count + 1)[1::2]


def _clamped_radians(elevation: ElevationRange) -> Array:
    return np.radians(np.clip(elevation, -MAX_ELEVATION, MAX_ELEVATION))


def _orbit_pose(azimuth: float, elevation: float) -> Array:
    horizontal = math.cos(elevation)
    direction = np.array([horizontal * math.cos(azimuth), horizontal * math.sin(azimuth), math.sin(elevation)])
    return look_at(RIG_DISTANCE * direction, np.zeros(3))

"""Where a capture's cameras stand. Every pose is in the paper's frame: z up, aimed at the origin, no roll."""

import math

import numpy as np

from .cameras import Array, Camera, look_at

# Measured on the published Realistic Synthetic files.
DISTANCE = 4.031128874
ANGLE_X = 0.6911112070083618
SPIRAL_TOP, SPIRAL_BOTTOM = 47.232, 7.125
SPIRAL_LAG = 1 / 200  # their elevation trails their azimuth by one of the 200 views

STEEPEST = 89.0  # at the pole, "no roll" means nothing
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
GRID_REACH = np.array([0.36, 0.27]) * DISTANCE  # half the forward grid's width and height: 20° and 15° off its axis
# Where in its first step along a shared path each split starts. No two differ by a fraction, so no two splits meet.
PHASES = {"train": (math.sqrt(5) - 1) / 2, "val": math.sqrt(2) - 1, "test": 0.0}

Band = tuple[float, float]  # the lowest and highest elevation, in degrees


def rig(
    layout: str,
    counts: dict[str, int],
    width: int,
    height: int,
    seed: int,
    spacing: str = "even",
    elevation: Band | None = None,
    azimuth: float = 0.0,
) -> dict[str, list[Camera]]:
    """The cameras of each split that has any. One split's poses do not depend on another's count."""
    cosine, sine = math.cos(math.radians(azimuth)), math.sin(math.radians(azimuth))
    turn = np.eye(4)
    turn[:2, :2] = [[cosine, -sine], [sine, cosine]]
    cameras = {}
    for stream, split in enumerate(PHASES):
        count, random = counts[split], np.random.default_rng([seed, stream])
        if count == 0:
            continue
        if layout == "forward":
            poses = forward_poses(split, count, random)
        elif layout == "spiral" or split == "test":
            poses = spiral_poses(layout, count, elevation, PHASES[split])
        else:
            poses = scattered_poses(layout, count, random, spacing, elevation)
        cameras[split] = [Camera.from_angle(turn @ pose, width, height, ANGLE_X) for pose in poses]
    return cameras


def scattered_poses(
    layout: str, count: int, random: np.random.Generator, spacing: str = "even", elevation: Band | None = None
) -> list[Array]:
    """Uniform by area, in random order. Even is a jittered Fibonacci lattice, without the gaps of independent draws."""
    bottom, top = np.sin(_radians(elevation or (-90 if layout == "sphere" else 0, 90)))
    if spacing == "even":
        bands = random.permutation(count)
        shares = (bands + random.random(count)) / count
        azimuths = bands * GOLDEN_ANGLE + random.uniform(0, math.tau)
    else:
        shares, azimuths = random.random(count), random.uniform(0, math.tau, count)
    return [_pose(*angles) for angles in zip(azimuths, np.arcsin(bottom + (top - bottom) * shares), strict=True)]


def spiral_poses(layout: str, count: int, elevation: Band | None = None, phase: float = 0.0) -> list[Array]:
    """The paper's test path: two turns, down and up again. On a sphere it dips as far below as it starts above."""
    bottom, top = _radians(elevation or (-SPIRAL_TOP if layout == "sphere" else SPIRAL_BOTTOM, SPIRAL_TOP))
    turns = 2 if top > bottom else 1  # a ring's second turn would repeat its first
    along = (np.arange(count) + phase) / count
    elevations = bottom + (top - bottom) * (1 + np.cos(math.tau * (along - SPIRAL_LAG))) / 2
    return [_pose(*angles) for angles in zip(math.pi / 2 + turns * math.tau * along, elevations, strict=True)]


def forward_poses(split: str, count: int, random: np.random.Generator) -> list[Array]:
    """On a plane in front. Training views form a grid, validation views lie inside it and test views loop within it."""
    if split == "train":
        rows = np.array_split(np.arange(count), round(math.sqrt(count * GRID_REACH[1] / GRID_REACH[0])))
        heights = _centres(len(rows))[::-1]
        places = np.array([(x, z) for z, row in zip(heights, rows, strict=True) for x in _centres(len(row))])
    elif split == "val":
        places = random.uniform(-0.7, 0.7, (count, 2))
    else:
        angles = math.tau * (np.arange(count) + PHASES["train"]) / count
        places = 0.6 * np.stack([np.cos(angles), np.sin(angles)], 1)
    return [look_at(np.array([x, -DISTANCE, z]), np.zeros(3)) for x, z in places * GRID_REACH]


def _centres(count: int) -> Array:
    """The middles of `count` equal parts of [-1, 1]."""
    return np.linspace(-1, 1, 2 * count + 1)[1::2]


def _radians(elevation: Band) -> Array:
    return np.radians(np.clip(elevation, -STEEPEST, STEEPEST))


def _pose(azimuth: float, elevation: float) -> Array:
    level = math.cos(elevation)
    direction = np.array([level * math.cos(azimuth), level * math.sin(azimuth), math.sin(elevation)])
    return look_at(DISTANCE * direction, np.zeros(3))

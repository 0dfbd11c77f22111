"""A dataset's up direction, estimated from the orientation of its cameras.

People hold a camera level, in landscape or in portrait, and a drone's may look straight down. Up is the direction that
makes most of the cameras level in one of these ways. The rest are outliers, and have no say in it.
"""

import math

import numpy as np

from .cameras import Array, Camera, scale_of
from .dataset import Dataset

SNAP_ANGLE = math.radians(4)  # An estimate this close to an axis means that the dataset was made with that axis up.
ROLL_TOLERANCE = math.sin(math.radians(10))  # This is the standard deviation of a level camera's roll.
# How likely a camera is to be upright, on either side, upside down, and to look straight down or straight up.
TURN_PRIORS, NADIR_PRIOR, ZENITH_PRIOR = np.array([1.0, 0.8, 0.3, 0.8]), 0.85, 0.3
VERTICAL_COSINE = 0.95  # A camera whose axis is this close to the vertical has no meaningful roll.
LOOKING_DOWN_BONUS = 0.1  # This decides between up and down when all the cameras lie on their side.
MIN_LEVEL_FRACTION = 0.7  # With fewer level cameras than this, their rolls say nothing about up.
ROUGH_SNAP_ANGLE = math.radians(20)  # This replaces SNAP_ANGLE for the rougher estimate that is then made.
NUM_CANDIDATES, MAX_CAMERAS = 600, 200


def is_capture(dataset: Dataset) -> bool:
    """Return whether the dataset was captured in Blender. Only then is `dataset_to_scene` just a shift and a scale."""
    to_scene = dataset.dataset_to_scene
    return np.allclose(to_scene[:3, :3] / scale_of(to_scene), np.eye(3)) and not np.allclose(to_scene, np.eye(4))


def dataset_up(dataset: Dataset) -> Array:
    """Return the up direction that is known for the dataset, or else an estimate from its training cameras."""
    if dataset.up is not None:
        return np.array(dataset.up)
    if is_capture(dataset):
        return np.array([0.0, 0.0, 1.0])  # a capture's results must line up with their source
    return estimate_up([view.camera for view in dataset.splits["train"]])


def estimate_up(cameras: list[Camera]) -> Array:
    """Return the unit up direction: the best of many candidates, refined by least squares on the level cameras."""
    poses = np.array([camera.camera_to_world[:3, :3] for camera in cameras[:: -(-len(cameras) // MAX_CAMERAS)]])
    rights, ups, backs = poses[:, :, 0], poses[:, :, 1], poses[:, :, 2]
    turned_ups = np.stack([ups, rights, -ups, -rights], 1)  # [cameras, 4, 3]: the image's top after each quarter turn

    def fit(up: Array) -> tuple[Array, Array, Array, Array]:
        """Return each camera's own idea of up, its horizontal axis, how level it is from 0 to 1, and its prior."""
        turns, rows, elevations = (turned_ups @ up).argmax(1), np.arange(len(poses)), backs @ up
        horizontals, is_vertical = turned_ups[rows, (turns + 1) % 4], np.abs(elevations) > VERTICAL_COSINE
        own_ups = np.where(is_vertical[:, None], backs * np.sign(elevations)[:, None], turned_ups[rows, turns])
        priors = np.where(is_vertical, np.where(elevations > 0, NADIR_PRIOR, ZENITH_PRIOR), TURN_PRIORS[turns])
        # A roll matters less the more steeply a camera looks, so it is measured as an angle in the image.
        rolls = horizontals @ up / np.where(is_vertical, 1, np.sqrt(1 - elevations.clip(-0.99, 0.99) ** 2))
        return own_ups, horizontals, np.exp(-0.5 * (rolls / ROLL_TOLERANCE) ** 2), priors

    def score(up: Array) -> float:
        _, _, levels, priors = fit(up)
        return float((levels * priors + LOOKING_DOWN_BONUS * (backs @ up).clip(-0.3, 0.3)).mean())

    # The mean backward axis is a candidate too, since it is exactly up if the cameras look straight down.
    mean_back = backs.mean(0)
    alignment = float(np.linalg.norm(mean_back))
    mean_back /= max(alignment, 1e-12)
    candidates = [*_spread_directions(), mean_back] if alignment > VERTICAL_COSINE else list(_spread_directions())
    up = max(candidates, key=score)
    for _ in range(4):
        own_ups, horizontals, levels, _ = fit(up)
        weights = levels / max(levels.sum(), 1e-12)
        # Up is perpendicular to every horizontal axis. If all the cameras face one way, a whole plane of directions is,
        # and the small regularising term picks the one nearest to the cameras' own up.
        refined = np.linalg.solve((horizontals.T * weights) @ horizontals + 0.01 * np.eye(3), weights @ own_ups)
        up = refined / norm if (norm := np.linalg.norm(refined)) > 1e-6 else up
    if fit(up)[2].mean() >= MIN_LEVEL_FRACTION:
        return _snapped(up, SNAP_ANGLE)
    # The cameras are rolled at random, but those around a subject still look down at it on average.
    return _snapped(mean_back, ROUGH_SNAP_ANGLE) if 0.2 < alignment < 0.95 else np.array([0.0, 0.0, 1.0])


def upright_rotation(up: Array) -> Array:
    """Return the rotation [4, 4] about the origin that turns `up` to +z. It is the identity if up is +z."""
    right = np.eye(3)[np.abs(up[:2]).argmin()]
    right = right - up * (right @ up)
    right /= np.linalg.norm(right)
    matrix = np.eye(4)
    matrix[:3, :3] = right, np.cross(up, right), up
    return matrix


def upright_in_scene(dataset: Dataset) -> Array:
    """Return the rotation [4, 4] that turns results upright, once they are in the scene's coordinates."""
    up = dataset.dataset_to_scene[:3, :3] @ dataset_up(dataset)
    return upright_rotation(_snapped(up / np.linalg.norm(up), SNAP_ANGLE if dataset.up is None else 1e-6))


def _snapped(direction: Array, angle: float) -> Array:
    return direction.round() + 0.0 if np.abs(direction).max() > math.cos(angle) else direction  # + 0.0 removes -0.0


def _spread_directions() -> Array:
    """Return unit vectors that are spread evenly over the sphere, as a Fibonacci lattice."""
    numbers = np.arange(NUM_CANDIDATES) + 0.5
    z, angles = 1 - 2 * numbers / NUM_CANDIDATES, math.pi * (1 + 5**0.5) * numbers
    return np.column_stack([np.sqrt(1 - z * z) * np.cos(angles), np.sqrt(1 - z * z) * np.sin(angles), z])

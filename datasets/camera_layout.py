"""How a dataset's cameras are arranged: whether they face forward, circle a subject, or stand side by side."""

import math

import numpy as np
from numpy.typing import NDArray

from .cameras import Array, Camera, focus_point, mean_pose

# Cameras face forward if all look within a cone about their mean direction. Each decision has its own half-angle.
NDC_CONE = math.radians(50)  # Normalised device coordinates (NDC) and the spiral path work up to this angle.
LLFF_CONE = math.radians(45)  # Beyond this angle, an LLFF folder is read from its COLMAP model, if it has one.
STRICT_FORWARD_CONE = math.radians(25)  # Formats other than LLFF get the forward-facing space only within this angle.
MAX_OUTLIER_FRACTION = 0.05  # This many of the cameras may have any pose without changing the layout.
STRAY_FACTOR = 5  # A stray camera is this many times farther from the cameras' centre than most.


def faces_forward(directions: Array, cone: float = NDC_CONE) -> bool:
    """Return whether the cameras' unit viewing `directions` [n, 3], but for a few outliers, lie within `cone`."""
    return bool(within_cone(directions, cone).mean() >= 1 - MAX_OUTLIER_FRACTION)


def within_cone(directions: Array, cone: float) -> NDArray[np.bool_]:
    """Return which of the unit `directions` [n, 3] lie within the angle `cone` of their mean."""
    mean = directions.mean(0)
    return directions @ mean > math.cos(cone) * np.linalg.norm(mean)


def camera_spread(cameras: list[Camera]) -> tuple[Array, Array]:
    """Return the median of the cameras' positions, and each camera's distance from it."""
    positions = np.array([camera.position for camera in cameras])
    centre = np.median(positions, 0)
    return centre, np.linalg.norm(positions - centre, axis=1)


def is_stray(cameras: list[Camera]) -> NDArray[np.bool_]:
    """Return which cameras stand far from all the others, as one does whose pose was not found properly."""
    distances = camera_spread(cameras)[1]
    typical = np.quantile(distances, 1 - 3 * MAX_OUTLIER_FRACTION, method="lower")
    return (distances > STRAY_FACTOR * typical) & (typical > 0)


def without_strays(cameras: list[Camera]) -> list[Camera]:
    return [camera for camera, stray in zip(cameras, is_stray(cameras), strict=True) if not stray]


def viewing_directions(cameras: list[Camera]) -> Array:
    return np.array([camera.forward for camera in cameras])


def cameras_converge(cameras: list[Camera]) -> bool:
    """Return whether most of the cameras look towards one point."""
    focus = focus_point(cameras)
    offsets = [(focus - camera.position, camera.forward) for camera in cameras]
    return bool(np.mean([offset @ forward > 0.8 * np.linalg.norm(offset) for offset, forward in offsets]) > 0.7)


def cameras_are_side_by_side(cameras: list[Camera]) -> bool:
    """Return whether the cameras are spread across their viewing direction, and not along it as in a walk forward."""
    positions = np.array([camera.position for camera in cameras]) @ mean_pose(cameras)[:3, :3]
    across, up, along = np.ptp(np.quantile(positions, [MAX_OUTLIER_FRACTION, 1 - MAX_OUTLIER_FRACTION], 0), axis=0)
    return bool(along < 0.5 * max(across, up))


def cameras_form_ring(cameras: list[Camera], up: Array) -> bool:
    """Return whether the cameras form a ring about `up`, so that their headings cancel out, whatever their rolls.

    Cameras that circle high above a subject all look down, so they pass `faces_forward`. This test tells them apart
    from a forward-facing capture.
    """
    rights = np.cross(viewing_directions(cameras), up)
    rights /= np.linalg.norm(rights, axis=1, keepdims=True).clip(1e-6)
    return bool(np.linalg.norm(rights.mean(0)) < 0.5)

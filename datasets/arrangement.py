"""How a dataset's cameras are arranged: whether they face forward, circle a subject, or stand side by side."""

import math

import numpy as np

from .cameras import Array, Camera, focus_point, mean_pose

# Cameras face forward if each looks within some angle of their mean direction. The angle depends on what is decided.
NDC_CONE = math.radians(50)  # the widest that normalised device coordinates, and a spiral path, can serve
LLFF_CONE = math.radians(45)  # beyond this, a COLMAP model beside an LLFF dataset's poses is read in their place
CERTAIN_CONE = math.radians(25)  # narrow enough to choose the forward-facing space when the format does not say


def faces_forward(directions: Array, cone: float = NDC_CONE) -> bool:
    """Whether all the cameras' unit viewing `directions` [n, 3] lie within the angle `cone` of their mean."""
    mean = directions.mean(0)
    return bool((directions @ mean).min() > math.cos(cone) * np.linalg.norm(mean))


def viewing_directions(cameras: list[Camera]) -> Array:
    return np.array([camera.forward for camera in cameras])


def converge(cameras: list[Camera]) -> bool:
    """Whether most of the cameras look towards one point."""
    focus = focus_point(cameras)
    offsets = [(focus - camera.position, camera.forward) for camera in cameras]
    return bool(np.mean([offset @ forward > 0.8 * np.linalg.norm(offset) for offset, forward in offsets]) > 0.7)


def stand_side_by_side(cameras: list[Camera]) -> bool:
    """Whether the cameras are spread across their viewing direction. Those of a walk forward are spread along it."""
    across, up, along = np.ptp(np.array([camera.position for camera in cameras]) @ mean_pose(cameras)[:3, :3], axis=0)
    return bool(along < 0.5 * max(across, up))


def form_ring(cameras: list[Camera]) -> bool:
    """Whether the cameras' right vectors cancel out.

    Cameras that circle high above a subject all look down, so `faces_forward` holds for them. This tells them apart.
    """
    return bool(np.linalg.norm(np.mean([camera.camera_to_world[:3, 0] for camera in cameras], 0)) < 0.5)

"""Choosing the box that an export covers, from the surfaces that the training cameras see.

Positions are in the field's coordinates: after the scene space's similarity, but before its warp.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ....datasets.camera_layout import cameras_converge
from ....datasets.cameras import Array, Camera, focus_point, scale_of
from ...core.scene_space import NO_FAR_BOUND, Ndc, SceneSpace

MAX_CAMERAS = 64  # that are asked whether they have a point in frame
# A point is part of the subject if it passes either pair of limits. The first of a pair is the fraction of the cameras
# that have the point in frame. The second is their parallax at the point, relative to that at the cameras' focus.
IN_MOST_FRAMES = (0.8, 0.5)  # the parallax keeps out a distant background that all the cameras face
SEEN_FROM_ALL_ROUND = (0.1, 0.9)  # such as the top of a tall subject, which most close-ups leave out
STRAY_POINTS = 4  # on each side of the subject, this many points may be floaters
MARGIN = 0.05  # of the box's longest side
NEAR_FRACTION = 0.9  # a forward-facing scene reaches to infinity, so only this much of its surface is kept
ROOM_REACH = 2.0  # a surface beyond this many times the median distance is the sky, or the view from a window
PAPER_CUBE_RADIUS = 1.5 / 4  # the paper's subjects fit in the cube ±1.5, and its cameras are 4 away


@dataclass(frozen=True)
class Box:
    low: Array  # [3]
    high: Array  # [3]

    @classmethod
    def of(cls, space: SceneSpace) -> Self:
        return cls(np.array(space.low), np.array(space.high))

    @classmethod
    def around(cls, points: Array, margin: float = 0.0) -> Self:
        """`margin` is added on every side, as a fraction of the longest side."""
        border = margin * np.ptp(points, axis=0).max()
        return cls(points.min(0) - border, points.max(0) + border)

    def contains(self, points: Array) -> NDArray[np.bool_]:
        return np.asarray(((points >= self.low) & (points <= self.high)).all(-1))

    def union(self, other: "Box") -> Self:
        return type(self)(np.minimum(self.low, other.low), np.maximum(self.high, other.high))

    def corners(self, matrix: Array) -> Array:
        """Return the corners [8, 3], moved by `matrix` [4, 4]."""
        return np.array(list(product(*zip(self.low, self.high, strict=True)))) @ matrix[:3, :3].T + matrix[:3, 3]

    def transformed(self, matrix: Array) -> Self:
        """Return the bounding box of this one after it is moved by `matrix` [4, 4]."""
        return self.around(self.corners(matrix))


@dataclass(frozen=True)
class OrientedBox:
    """A box that may be turned against the field's axes, as one that is given in the scene's coordinates is."""

    box: Box
    to_field: Array  # [4, 4], a similarity

    @property
    def bounds(self) -> Box:
        return self.box.transformed(self.to_field)

    @property
    def is_turned(self) -> bool:
        sides = (self.box.high - self.box.low) * scale_of(self.to_field)
        return bool(np.prod(self.bounds.high - self.bounds.low) > 1.001 * np.prod(sides))

    def contains(self, points: Array) -> NDArray[np.bool_]:
        to_box = np.linalg.inv(self.to_field)
        return self.box.contains(points @ to_box[:3, :3].T + to_box[:3, 3])


def is_bounded(space: SceneSpace) -> bool:
    """Return whether the space's own box holds the whole field. That of `paper` says nothing about the scene."""
    return space.warp is None and space.far >= NO_FAR_BOUND


def subject_box(space: SceneSpace, cameras: list[Camera], surface_points: Array, is_solid: NDArray[np.bool_]) -> Box:
    """Return the box around the subject. `cameras` are the training cameras, in the field's coordinates."""
    own = Box.of(space)
    if is_bounded(space) or len(surface_points) < 2:
        return own
    if isinstance(space.warp, Ndc):
        depths = -surface_points[:, 2]
        return Box.around(surface_points[depths <= np.quantile(depths, NEAR_FRACTION)], MARGIN)
    positions = np.array([camera.position for camera in cameras])
    if not cameras_converge(cameras):  # they look outward, so their surroundings are the subject
        distances = np.linalg.norm(surface_points - positions.mean(0), axis=1)
        room = Box.around(surface_points[distances <= ROOM_REACH * np.median(distances)], MARGIN)
        return room.union(own) if space.warp else room
    if space.warp is None:
        focus = focus_point(cameras)
        radius = PAPER_CUBE_RADIUS * np.median(np.linalg.norm(positions - focus, axis=1))
        own = Box(focus - radius, focus + radius)
    subject = np.sort(surface_points[is_solid & _is_subject(cameras, surface_points)], axis=0)[
        STRAY_POINTS:-STRAY_POINTS
    ]
    return own.union(Box.around(subject, MARGIN)) if len(subject) else own


def _is_subject(cameras: list[Camera], points: Array) -> NDArray[np.bool_]:
    chosen = [cameras[index] for index in np.random.default_rng(0).permutation(len(cameras))[:MAX_CAMERAS]]
    in_frame, parallax = _coverage(chosen, np.vstack([points, focus_point(cameras)]))
    passed = [
        (in_frame[:-1] >= min_in_frame) & (parallax[:-1] >= min_parallax * parallax[-1])
        for min_in_frame, min_parallax in (IN_MOST_FRAMES, SEEN_FROM_ALL_ROUND)
    ]
    return passed[0] | passed[1]


def _coverage(cameras: list[Camera], points: Array) -> tuple[Array, Array]:
    """Return the fraction of the cameras that have each point in frame, and the parallax of those cameras.

    The parallax is the standard deviation of their unit viewing directions: 0 from one place, and 1 from all round.
    """
    counts, sums = np.zeros(len(points)), np.zeros_like(points)
    for camera in cameras:
        seen = camera.sees(points)
        offsets = points[seen] - camera.position
        counts[seen] += 1
        sums[seen] += offsets / np.linalg.norm(offsets, axis=1, keepdims=True)
    mean_directions = sums / counts.clip(1)[:, None]
    return counts / len(cameras), np.sqrt((1 - np.square(mean_directions).sum(1)).clip(0))

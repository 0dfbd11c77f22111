"""Cameras to render from: an orbit that suits the training cameras, or those of a file."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...datasets.camera_layout import cameras_form_ring, faces_forward, viewing_directions
from ...datasets.cameras import Array, Camera, focus_point, look_at
from ...datasets.dataset import SPIRAL, Dataset
from ...datasets.errors import UserError
from ...datasets.files import read_json
from ...datasets.formats.transforms_file import read_transforms
from ...datasets.orientation import up_vector, upright_rotation
from ...datasets.validation import parse_rigid_pose, validate_camera
from ..config.results import FRAME_RATES

ELEVATION = math.radians(30)  # of an orbit, if the middle half of the training cameras reaches it


@dataclass(frozen=True)
class CameraPath:
    cameras: list[Camera]
    fps: float | None = None
    doubt: str = ""  # something in its file that looks like a mistake


def orbit_cameras(dataset: Dataset, count: int) -> list[Camera]:
    """A closed loop with the training cameras' lens."""
    training = [view.camera for view in dataset.splits["train"]]
    angles = np.linspace(0, 2 * math.pi, count, endpoint=False)
    if SPIRAL in dataset.splits:  # its cameras all look at the depth that the dataset's bounds suggest
        poses = _spiral(training, focus_point([view.camera for view in dataset.splits[SPIRAL]]), angles)
    elif faces_forward(viewing_directions(training)) and not cameras_form_ring(training):
        poses = _spiral(training, focus_point(training), angles)
    else:
        poses = _circle(training, angles)
    return [replace(training[0].pinhole, camera_to_world=pose) for pose in poses]


def read_camera_path(path: Path, like: Camera) -> CameraPath:
    """A nerfstudio camera path, or a transforms file, whose frames have the size of `like` unless it gives one."""
    content = read_json(path)
    if isinstance(content, dict) and "camera_path" in content:
        try:
            found = _nerfstudio_path(path, content)
        except KeyError as error:
            raise UserError(f"{path} has no {error}. Export the camera path again.") from error
        except (ArithmeticError, TypeError, ValueError) as error:
            raise UserError(f"{path} is not usable: {error}. Repair it or export it again.") from error
    else:
        found = CameraPath([view.camera for view in read_transforms(path, lambda _: (like.width, like.height))[0]])
    if not found.cameras:
        raise UserError(f"{path} lists no frames. Add the cameras to render.")
    return found


def _nerfstudio_path(path: Path, content: dict[str, Any]) -> CameraPath:
    if str(content.get("camera_type", "perspective")).lower() != "perspective":
        raise ValueError(f"its camera_type is {content['camera_type']!r}, and only 'perspective' is supported")
    width, height = int(content["render_width"]), int(content["render_height"])
    cameras, angles = [], [float(frame["fov"]) for frame in content["camera_path"]]
    for frame, degrees in zip(content["camera_path"], angles, strict=True):
        if not 0 < degrees < 180:
            raise ValueError(f"a fov is {degrees}, but it must be in degrees, between 0 and 180")
        focal = height / 2 / math.tan(math.radians(degrees) / 2)
        pose = parse_rigid_pose(np.reshape(frame["camera_to_world"], (-1, 4)))
        cameras.append(validate_camera(Camera(pose, width, height, focal, focal, width / 2, height / 2)))
    fps = len(cameras) / float(content["seconds"]) if content.get("seconds") else math.nan
    doubt = ""
    if angles and max(angles) < math.pi:
        meant = math.degrees(2 * math.atan(math.tan(angles[0] / 2) * height / width))
        doubt = (
            f"{path} has a fov of {angles[0]:.3g}, which is read as vertical degrees. "
            f"If it is a camera_angle_x in radians, write {meant:.2f} in its place."
        )
    return CameraPath(cameras, fps if FRAME_RATES[0] <= fps <= FRAME_RATES[1] else None, doubt)


def _circle(training: list[Camera], angles: Array) -> list[Array]:
    """About the cameras' up through their focus, at their distance."""
    target, axes = focus_point(training), upright_rotation(training)[:3, :3]
    offsets = np.array([camera.position - target for camera in training])
    distance = float(np.median(np.linalg.norm(offsets, axis=1)))
    outward = np.median([camera.forward @ offset for camera, offset in zip(training, offsets, strict=True)]) > 0
    pitches = np.arcsin(np.clip([-camera.forward @ axes[2] for camera in training], -1, 1))
    elevation = np.clip(0 if outward else ELEVATION, *np.quantile(pitches, [0.25, 0.75]))
    level, rise = math.cos(elevation), np.full(len(angles), math.sin(elevation))
    backs = np.stack([level * np.sin(angles), -level * np.cos(angles), rise], 1) @ axes
    positions = target + backs * (-distance if outward else distance)  # as from the middle of a room
    return [look_at(position, position - back, axes[2]) for position, back in zip(positions, backs, strict=True)]


def _spiral(training: list[Camera], focus: Array, angles: Array) -> list[Array]:
    """Two turns among the cameras while easing forth and back, so that no view strays from what they saw."""
    positions, up = np.array([camera.position for camera in training]), up_vector(training)
    middle, ahead = positions.mean(0), np.mean([camera.forward for camera in training], 0)
    axes = look_at(middle, middle + ahead, up)[:3, :3]
    radii = np.quantile(np.abs((positions - middle) @ axes), 0.6, axis=0)
    depth = (middle - focus) @ axes[:, 2]
    if depth <= 2 * radii.max():  # parallel cameras have no focus ahead
        depth = 50 * radii.max() or 1.0
    loop = middle + np.stack([np.cos(2 * angles), -np.sin(2 * angles), -np.sin(angles)], 1) * radii @ axes.T
    return [look_at(position, middle - depth * axes[:, 2], up) for position in loop]

"""Cameras to render from: an orbit that suits the training cameras, or a path that is read from a file."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...datasets.camera_layout import cameras_form_ring, faces_forward, viewing_directions, without_strays
from ...datasets.cameras import Array, Camera, focus_point, look_at
from ...datasets.dataset import SPIRAL, Dataset
from ...datasets.errors import UserError
from ...datasets.files import read_json
from ...datasets.formats.transforms_file import read_transforms
from ...datasets.orientation import dataset_up, upright_rotation
from ...datasets.validation import parse_rigid_pose, validate_camera
from ..config.results import FPS_RANGE

# An orbit's elevation is this, clamped to the interquartile range of the training cameras' elevations.
ORBIT_ELEVATION = math.radians(30)


@dataclass(frozen=True)
class CameraPath:
    cameras: list[Camera]
    fps: float | None = None
    fov_warning: str = ""  # a warning for the user, if the file's fov looks like radians
    from_viewer: bool = False  # whether the cameras are in the coordinates of nerfstudio's viewer


def orbit_cameras(dataset: Dataset, count: int) -> list[Camera]:
    """Return a closed loop with the first training camera's intrinsics: a spiral if forward-facing, else a circle."""
    training, up = without_strays([view.camera for view in dataset.splits["train"]]), dataset_up(dataset)
    angles = np.linspace(0, 2 * math.pi, count, endpoint=False)
    if SPIRAL in dataset.splits:  # that split's cameras all look at the depth that the dataset's bounds suggest
        poses = _spiral_poses(training, up, focus_point([view.camera for view in dataset.splits[SPIRAL]]), angles)
    elif faces_forward(viewing_directions(training)) and not cameras_form_ring(training, up):
        poses = _spiral_poses(training, up, focus_point(training), angles)
    else:
        poses = _circle_poses(training, up, angles)
    intrinsics = _upright_intrinsics(training, up)
    return [replace(intrinsics, camera_to_world=pose) for pose in poses]


def read_camera_path(path: Path, default_camera: Camera) -> CameraPath:
    """Read a nerfstudio camera path or a transforms file. A file with no image size takes `default_camera`'s."""
    content = read_json(path)
    if isinstance(content, dict) and "camera_path" in content:
        try:
            camera_path = _parse_nerfstudio_path(path, content)
        except KeyError as error:
            raise UserError(f"{path} has no {error}.", "Export the camera path again.") from error
        except (ArithmeticError, TypeError, ValueError) as error:
            raise UserError(f"{path} is not usable: {error}.", "Repair it or export it again.") from error
    else:
        views = read_transforms(path, lambda _: (default_camera.width, default_camera.height))[0]
        camera_path = CameraPath([view.camera for view in views])
    if not camera_path.cameras:
        raise UserError(f"{path} lists no frames.", "Add the cameras to render.")
    return camera_path


def _parse_nerfstudio_path(path: Path, content: dict[str, Any]) -> CameraPath:
    if str(content.get("camera_type", "perspective")).lower() != "perspective":
        raise ValueError(f"its camera_type is {content['camera_type']!r}, and only 'perspective' is supported")
    width, height = int(content["render_width"]), int(content["render_height"])
    cameras, fovs = [], [float(frame["fov"]) for frame in content["camera_path"]]
    for frame, degrees in zip(content["camera_path"], fovs, strict=True):
        if not 0 < degrees < 180:
            raise ValueError(f"a fov is {degrees}, but it must be in degrees, between 0 and 180")
        focal = height / 2 / math.tan(math.radians(degrees) / 2)
        pose = parse_rigid_pose(np.reshape(frame["camera_to_world"], (-1, 4)))
        cameras.append(validate_camera(Camera(pose, width, height, focal, focal, width / 2, height / 2)))
    fps = len(cameras) / float(content["seconds"]) if content.get("seconds") else math.nan
    warning = ""
    if fovs and max(fovs) < math.pi:
        vertical_degrees = math.degrees(2 * math.atan(math.tan(fovs[0] / 2) * height / width))
        warning = (
            f"{path} has a fov of {fovs[0]:.3g}, which is read as vertical degrees. "
            f"If it is a camera_angle_x in radians, write {vertical_degrees:.2f} in its place."
        )
    return CameraPath(cameras, fps if FPS_RANGE[0] <= fps <= FPS_RANGE[1] else None, warning, "keyframes" in content)


def _upright_intrinsics(training: list[Camera], up: Array) -> Camera:
    """Return the first camera without distortion. If it lies on its side, its image is turned to stand upright."""
    camera = training[0].pinhole
    along_right, along_up = np.abs(up @ camera.camera_to_world[:3, :2])
    if along_right < max(2 * along_up, 0.2):
        return camera
    focals, centre = (camera.focal_y, camera.focal_x), (camera.height / 2, camera.width / 2)
    return Camera(
        camera.camera_to_world, camera.height, camera.width, *focals, *centre, orthographic=camera.orthographic
    )


def _circle_poses(training: list[Camera], up: Array, angles: Array) -> list[Array]:
    """Return poses that circle the training cameras' focus point, about their up axis and at their median distance."""
    target, axes = focus_point(training), upright_rotation(up)[:3, :3]
    offsets = np.array([camera.position - target for camera in training])
    distance = float(np.median(np.linalg.norm(offsets, axis=1)))
    faces_outward = np.median([camera.forward @ offset for camera, offset in zip(training, offsets, strict=True)]) > 0
    pitches = np.arcsin(np.clip([-camera.forward @ axes[2] for camera in training], -1, 1))
    elevation = np.clip(0 if faces_outward else ORBIT_ELEVATION, *np.quantile(pitches, [0.25, 0.75]))
    horizontal, vertical = math.cos(elevation), np.full(len(angles), math.sin(elevation))
    backward_axes = np.stack([horizontal * np.sin(angles), -horizontal * np.cos(angles), vertical], 1) @ axes
    # If the training cameras face outward, as from the middle of a room, then so does the orbit.
    positions = target + backward_axes * (-distance if faces_outward else distance)
    # The orbit stays above the lowest cameras, and so above the ground, even where they looked upward.
    positions += up * max(np.quantile(offsets @ up, 0.05) - (positions[0] - target) @ up, 0)
    return [
        look_at(position, position - backward, axes[2])
        for position, backward in zip(positions, backward_axes, strict=True)
    ]


def _spiral_poses(training: list[Camera], up: Array, focus: Array, angles: Array) -> list[Array]:
    """Return an LLFF-style spiral of two turns, which moves forward and back once.

    It stays among the training cameras, so that no frame strays from what they saw.
    """
    positions = np.array([camera.position for camera in training])
    centre, forward = positions.mean(0), np.mean([camera.forward for camera in training], 0)
    axes = look_at(centre, centre + forward, up)[:3, :3]
    radii = np.quantile(np.abs((positions - centre) @ axes), 0.6, axis=0)
    depth = float((centre - focus) @ axes[:, 2])
    if depth <= 2 * radii.max():  # parallel cameras have no focus ahead
        depth = 50 * radii.max() or 1.0
    spiral = centre + np.stack([np.cos(2 * angles), -np.sin(2 * angles), -np.sin(angles)], 1) * radii @ axes.T
    return [look_at(position, centre - depth * axes[:, 2], up) for position in spiral]

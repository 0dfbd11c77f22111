"""What a COLMAP model holds, in either of its encodings, and how that maps to cameras."""

from typing import NamedTuple

import numpy as np

from .cameras import OPENCV_TO_OPENGL, Array, Camera
from .validation import checked, rigid_pose

# In the order of their ids, each with the names of its parameters, or just their number if it is not supported.
MODELS: dict[str, str | int] = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "fx fy cx cy",
    "SIMPLE_RADIAL": "f cx cy k1",
    "RADIAL": "f cx cy k1 k2",
    "OPENCV": "fx fy cx cy k1 k2 p1 p2",
    "OPENCV_FISHEYE": 8,
    "FULL_OPENCV": "fx fy cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "FOV": 5,
    "SIMPLE_RADIAL_FISHEYE": 4,
    "RADIAL_FISHEYE": 5,
    "THIN_PRISM_FISHEYE": 12,
    "RAD_TAN_THIN_PRISM_FISHEYE": 16,
    "SIMPLE_DIVISION": 4,
    "DIVISION": 5,
    "SIMPLE_FISHEYE": 3,
    "FISHEYE": 4,
    "EUCM": 6,
    "EQUIRECTANGULAR": 2,
}


class ColmapCamera(NamedTuple):
    """What COLMAP calls a camera."""

    model: str
    width: int
    height: int
    parameters: tuple[float, ...]


class ColmapImage(NamedTuple):
    """What COLMAP calls an image."""

    name: str
    lens: int
    pose: tuple[float, ...]  # world-to-camera with OpenCV's axes: a quaternion w, x, y, z, then a translation


def parameter_count(model: str) -> int:
    names = MODELS[model]
    return names if isinstance(names, int) else len(names.split())


def camera_of(lens: ColmapCamera) -> Camera:
    """At the origin. Raises ValueError."""
    names = MODELS.get(lens.model)
    values = dict(zip(names.split(), lens.parameters, strict=False)) if isinstance(names, str) else {}
    if not isinstance(names, str) or any(values.get(name) for name in ("k3", "k4", "k5", "k6")):
        raise ValueError(
            f"its model is {lens.model}, but only pinhole cameras with at most k1, k2, p1 and p2 are supported, "
            "such as `colmap image_undistorter` writes"
        )
    if len(lens.parameters) != parameter_count(lens.model):
        raise ValueError(f"{lens.model} takes the parameters {names}, but it has {len(lens.parameters)}")
    focals = (values["f"], values["f"]) if "f" in values else (values["fx"], values["fy"])
    k1, k2, p1, p2 = (values.get(name, 0.0) for name in ("k1", "k2", "p1", "p2"))
    return checked(Camera(np.eye(4), lens.width, lens.height, *focals, values["cx"], values["cy"], (k1, k2, p1, p2)))


def lens_of(camera: Camera) -> ColmapCamera:
    pinhole = camera.focal_x, camera.focal_y, camera.centre_x, camera.centre_y
    model, parameters = ("OPENCV", pinhole + camera.distortion) if any(camera.distortion) else ("PINHOLE", pinhole)
    return ColmapCamera(model, camera.width, camera.height, parameters)


def camera_to_world_of(pose: tuple[float, ...]) -> Array:
    """Raises ValueError."""
    if not all(abs(number) < 1e100 for number in pose):
        raise ValueError("its pose is not finite")
    if abs((length := np.linalg.norm(pose[:4])) - 1) > 0.1:
        raise ValueError(f"its rotation is singular, with a quaternion of length {length:.3g}")
    w, *axis = np.array(pose[:4]) / length
    cross = np.cross(np.eye(3), axis)
    rotation = np.eye(3) + 2 * w * cross + 2 * cross @ cross
    return rigid_pose(np.column_stack([rotation.T, -rotation.T @ pose[4:]])) @ OPENCV_TO_OPENGL


def pose_of(camera: Camera) -> tuple[float, ...]:
    rotation = (camera.camera_to_world @ OPENCV_TO_OPENGL)[:3, :3].T
    # The quaternion is the leading eigenvector of this matrix, which has no special case at half a turn.
    skew, trace = rotation - rotation.T, np.trace(rotation)
    axis = np.array([skew[2, 1], skew[0, 2], skew[1, 0]])
    matrix = np.block([[trace, axis], [axis[:, None], rotation + rotation.T - trace * np.eye(3)]])
    quaternion = np.linalg.eigh(matrix)[1][:, -1]
    return (*np.copysign(1, quaternion[0]) * quaternion, *-rotation @ camera.position)

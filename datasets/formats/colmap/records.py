"""The camera and image records of a COLMAP model, and their conversion to and from nerfsmith's cameras."""

from typing import NamedTuple

import numpy as np

from ...cameras import OPENCV_TO_OPENGL, Array, Camera
from ...distortion import distortion_from, named_coefficients
from ...validation import parse_rigid_pose, validate_camera

# COLMAP's camera models, in the order of their ids. A supported model maps to the names of its parameters, and an
# unsupported one to their count.
CAMERA_MODELS: dict[str, str | int] = {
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
    """A COLMAP camera: intrinsics without a pose, which several images may have in common."""

    model: str
    width: int
    height: int
    parameters: tuple[float, ...]


class ColmapImage(NamedTuple):
    """A COLMAP image: the name of a registered photo, its camera's id and its pose."""

    name: str
    camera_id: int
    pose: tuple[float, ...]  # world-to-camera with OpenCV's axes: a quaternion w, x, y, z, then a translation


def parameter_count(model: str) -> int:
    names = CAMERA_MODELS[model]
    return names if isinstance(names, int) else len(names.split())


def camera_from_colmap(camera: ColmapCamera) -> Camera:
    """Convert COLMAP's intrinsics to a `Camera` at the origin. Raise ValueError if they are invalid or unsupported."""
    names = CAMERA_MODELS.get(camera.model)
    if not isinstance(names, str):
        raise ValueError(
            f"its model is {camera.model}, but only pinhole cameras with OpenCV's distortion are supported, such as "
            "`colmap image_undistorter` writes"
        )
    if len(camera.parameters) != parameter_count(camera.model):
        raise ValueError(f"{camera.model} takes the parameters {names}, but it has {len(camera.parameters)}")
    values = dict(zip(names.split(), camera.parameters, strict=True))
    focals = (values["f"], values["f"]) if "f" in values else (values["fx"], values["fy"])
    centre = values["cx"], values["cy"]
    return validate_camera(Camera(np.eye(4), camera.width, camera.height, *focals, *centre, distortion_from(values)))


def camera_to_colmap(camera: Camera) -> ColmapCamera:
    """Convert a camera's intrinsics to the simplest of PINHOLE, OPENCV and FULL_OPENCV that holds them."""
    model = "FULL_OPENCV" if any(camera.distortion[4:]) else "OPENCV" if any(camera.distortion) else "PINHOLE"
    pinhole = camera.focal_x, camera.focal_y, camera.centre_x, camera.centre_y
    parameters = (*pinhole, *named_coefficients(camera.distortion).values())
    return ColmapCamera(model, camera.width, camera.height, parameters[: parameter_count(model)])


def pose_from_colmap(pose: tuple[float, ...]) -> Array:
    """Convert the pose of a `ColmapImage` to a camera-to-world [4, 4]. Raise ValueError if it is invalid."""
    if not all(abs(number) < 1e100 for number in pose):
        raise ValueError("its pose is not finite")
    if abs((length := np.linalg.norm(pose[:4])) - 1) > 0.1:
        raise ValueError(f"its rotation is singular, with a quaternion of length {length:.3g}")
    rotation = _rotation_matrix(np.array(pose[:4]) / length)
    return parse_rigid_pose(np.column_stack([rotation.T, -rotation.T @ pose[4:]])) @ OPENCV_TO_OPENGL


def pose_to_colmap(camera: Camera) -> tuple[float, ...]:
    """Convert a camera's pose to the pose of a `ColmapImage`."""
    rotation = (camera.camera_to_world @ OPENCV_TO_OPENGL)[:3, :3].T
    # The quaternion is the leading eigenvector of this matrix (Bar-Itzhack's method), so a rotation of 180° needs no
    # special case.
    skew, trace = rotation - rotation.T, np.trace(rotation)
    axis = np.array([skew[2, 1], skew[0, 2], skew[1, 0]])
    matrix = np.block([[trace, axis], [axis[:, None], rotation + rotation.T - trace * np.eye(3)]])
    quaternion = np.linalg.eigh(matrix)[1][:, -1]
    # Far from the origin, the rounding in a stored matrix would move the camera, so the exact rotation is used.
    return (*np.copysign(1, quaternion[0]) * quaternion, *-_rotation_matrix(quaternion) @ camera.position)


def _rotation_matrix(quaternion: Array) -> Array:
    cross = np.cross(np.eye(3), quaternion[1:])
    return np.eye(3) + 2 * quaternion[0] * cross + 2 * cross @ cross

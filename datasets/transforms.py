"""One transforms file: a JSON list of frames, each a camera and the path of its image."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .cameras import Array, Camera, scale_of
from .dataset import View
from .errors import UserError
from .files import read_json, write_json

DISTORTION_KEYS = ("k1", "k2", "p1", "p2")
ORTHOGRAPHIC = "ORTHOGRAPHIC"
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg")

# Gives the (width, height) of a frame whose file does not state it, from the path of its image.
SizeLookup = Callable[[Path], tuple[int, int]]


def write_transforms(path: Path, views: list[View], dataset_to_scene: Array) -> None:
    """Intrinsics that all views share stand once at the top. Images must lie below the file's folder."""
    lenses = [_lens(view.camera) for view in views]
    shared = bool(lenses) and all(lens == lenses[0] for lens in lenses)
    frames = [
        {
            # No suffix: the paper's loaders append ".png" themselves.
            "file_path": "./" + view.image.relative_to(path.parent).as_posix().removesuffix(".png"),
            "transform_matrix": view.camera.camera_to_world.tolist(),
            **({} if shared else lens),
        }
        for view, lens in zip(views, lenses, strict=True)
    ]
    write_json(path, {**(lenses[0] if shared else {}), "dataset_to_scene": dataset_to_scene.tolist(), "frames": frames})


def read_transforms(path: Path, size_of: SizeLookup | None = None) -> tuple[list[View], Array]:
    """The views and `dataset_to_scene`. A frame's own intrinsics override those at the top."""
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("frames"), list):
        raise UserError(f'{path} has no "frames" list. Choose a transforms file.')
    place = '"dataset_to_scene"'
    try:
        dataset_to_scene = _similarity(content.get("dataset_to_scene", np.eye(4)))
        views = []
        for number, frame in enumerate(content["frames"]):
            place = f"frame {number}"
            image = _image_path(path.parent, frame.get("file_path", ""))
            views.append(View(_camera(content | frame, image, size_of), image))
    except KeyError as error:
        raise UserError(f"{path}: {place} has no {error}. Add it or export the file again.") from error
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise UserError(f"{path}: {place} is not usable: {error}. Repair it or export the file again.") from error
    return views, dataset_to_scene


def rigid_pose(rows: Any) -> Array:
    """Raises ValueError. A scaled camera object in Blender takes the same picture, so a scale is dropped."""
    pose = _similarity(rows)
    if abs(scale_of(pose) - 1) > 1e-4:
        pose[:3, :3] /= scale_of(pose)
    return pose


def _lens(camera: Camera) -> dict[str, Any]:
    lens: dict[str, Any] = {"camera_model": ORTHOGRAPHIC} if camera.orthographic else {"camera_angle_x": camera.angle_x}
    lens |= {"w": camera.width, "h": camera.height, "fl_x": camera.focal_x, "fl_y": camera.focal_y}
    lens |= {"cx": camera.centre_x, "cy": camera.centre_y}
    if any(camera.distortion):
        lens |= zip(DISTORTION_KEYS, camera.distortion, strict=True)
    return lens


def _image_path(folder: Path, file_path: str) -> Path:
    path = folder / file_path.replace("\\", "/")
    return path if path.suffix.lower() in IMAGE_SUFFIXES else path.with_name(path.name + ".png")


def _camera(keys: dict[str, Any], image: Path, size_of: SizeLookup | None) -> Camera:
    model = keys.get("camera_model", "OPENCV")
    if model not in ("OPENCV", "PINHOLE", ORTHOGRAPHIC) or any(keys.get(key) for key in ("is_fisheye", "k3", "k4")):
        raise ValueError("only pinhole cameras, with at most k1, k2, p1 and p2, are supported")
    width, height = (int(keys["w"]), int(keys["h"])) if "w" in keys or size_of is None else size_of(image)
    focal_x = float(keys["fl_x"]) if "fl_x" in keys else _focal(width, float(keys["camera_angle_x"]))
    focal_y = float(keys.get("fl_y", focal_x))
    centre_x, centre_y = float(keys.get("cx", width / 2)), float(keys.get("cy", height / 2))
    k1, k2, p1, p2 = (float(keys.get(key, 0)) for key in DISTORTION_KEYS)
    if not np.isfinite([focal_x, focal_y, centre_x, centre_y, k1, k2, p1, p2]).all():
        raise ValueError("its intrinsics are not finite")
    if min(width, height, focal_x, focal_y) <= 0:
        raise ValueError("its size and focal length must be positive")
    pose = rigid_pose(keys["transform_matrix"])
    return Camera(pose, width, height, focal_x, focal_y, centre_x, centre_y, (k1, k2, p1, p2), model == ORTHOGRAPHIC)


def _focal(width: int, angle_x: float) -> float:
    if not 0 < angle_x < math.pi:
        raise ValueError(f"camera_angle_x is {angle_x}, but it must be in radians, between 0 and π")
    return width / 2 / math.tan(angle_x / 2)


def _similarity(rows: Any) -> Array:
    given = np.array(rows, dtype=np.float64)
    if given.shape not in ((3, 4), (4, 4)) or not np.isfinite(given).all():
        raise ValueError("its matrix must be 4×4 and finite")
    matrix = np.eye(4)
    matrix[: len(given)] = given
    scale = scale_of(matrix)
    if not np.allclose(matrix[3], [0, 0, 0, 1], atol=1e-4):
        raise ValueError("its matrix must be given row by row, ending in 0 0 0 1")
    if scale <= 0 or not np.allclose(matrix[:3, :3].T @ matrix[:3, :3] / scale**2, np.eye(3), atol=1e-2):
        raise ValueError("its matrix is singular, mirrored or sheared")
    return matrix

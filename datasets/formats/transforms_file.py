"""Read and write one transforms file: a JSON list of frames, each with a camera and the path of its image.

The NeRF-synthetic, nerfstudio and instant-ngp formats are all made of such files.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..cameras import Array, Camera
from ..dataset import View
from ..errors import UserError
from ..files import read_json, write_json
from ..limits import MAX_DATASET_VIEWS, require_count
from ..validation import parse_rigid_pose, parse_similarity, validate_camera
from .file_search import FileFinder

DISTORTION_KEYS = ("k1", "k2", "p1", "p2")
ORTHOGRAPHIC = "ORTHOGRAPHIC"
SUPPORTED_MODELS = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL", "FULL_OPENCV", ORTHOGRAPHIC)
UNSUPPORTED_KEYS = ("is_fisheye", "latlong", "equirectangular", "ftheta_p0", "k3", "k4", "k5", "k6")

JsonObject = dict[str, Any]
# A function from an image's path to its (width, height), for frames whose transforms file does not state the size.
SizeLookup = Callable[[Path], tuple[int, int]]
# A function that merges a file's top-level keys with one frame's keys. Each format has its own rule of precedence.
KeyMerger = Callable[[JsonObject, JsonObject], JsonObject]


def merge_synthetic_keys(top: JsonObject, frame: JsonObject) -> JsonObject:
    """Let a frame's keys override the top-level ones, as the NeRF-synthetic format does.

    If `camera_angle_x` or `fl_x` is given, the other field-of-view keys are ignored. The NeRF paper's loaders assume
    square pixels, and scripts that export for them often write a wrong vertical angle.
    """
    keys = top | frame
    ignored = ("x_fov", "y_fov", "camera_angle_y") if "camera_angle_x" in keys or "fl_x" in keys else ()
    return {key: value for key, value in keys.items() if key not in ignored}


@dataclass(frozen=True)
class TransformsFile:
    """A transforms file that has been parsed as JSON, but whose frames have not been checked."""

    path: Path
    top: JsonObject  # the top-level keys, other than "frames"
    frames: list[Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        file = cls.try_read(path)
        if file is None:
            raise UserError(f'{path} has no "frames" list.', "Choose a transforms file.")
        return file

    @classmethod
    def try_read(cls, path: Path) -> Self | None:
        """Read a transforms file. Return None if the JSON has no "frames" list."""
        content = read_json(path)
        if not isinstance(content, dict) or not isinstance(frames := content.pop("frames", None), list):
            return None
        require_count(path, len(frames), "frames", MAX_DATASET_VIEWS)
        return cls(path, _without_nulls(content), frames)

    @property
    def dataset_to_scene(self) -> Array:
        with self.error_context('"dataset_to_scene"'):
            return parse_similarity(self.top.get("dataset_to_scene", np.eye(4)))

    def views(self, size_of: SizeLookup | None, merge_keys: KeyMerger = merge_synthetic_keys) -> list[View]:
        finder, views = FileFinder(self.path.parent), []
        for index, raw_frame in enumerate(self.frames):
            with self.error_context(f"frame {index}"):
                frame = _without_nulls(raw_frame)
                image = finder.image_path(frame.get("file_path", f"frame {index}"))
                mask, depth = (
                    finder.find_or_expected(frame[key]) if frame.get(key) else None
                    for key in ("mask_path", "depth_file_path")
                )
                camera = _parse_camera(frame["transform_matrix"], merge_keys(self.top, frame), image, size_of)
                views.append(View(camera, image, mask, depth))
        return views

    @contextmanager
    def error_context(self, location: str) -> Iterator[None]:
        """Turn an error that a bad value raises in the block into a UserError that names the file and `location`."""
        try:
            yield
        except KeyError as error:
            raise UserError(f"{self.path}: {location} has no {error}.", "Add it or export the file again.") from error
        except (ArithmeticError, AttributeError, TypeError, ValueError) as error:
            raise UserError(
                f"{self.path}: {location} is not usable: {error}.", "Repair it or export the file again."
            ) from error


def read_transforms(path: Path, size_of: SizeLookup | None = None) -> tuple[list[View], Array]:
    """Return a file's views and its `dataset_to_scene`. A frame's own intrinsics override the top-level ones."""
    file = TransformsFile.read(path)
    return file.views(size_of), file.dataset_to_scene


def write_transforms(path: Path, views: list[View], dataset_to_scene: Array) -> None:
    """Write a file that the NeRF paper's loaders can read. Image paths leave out ".png", which those loaders add."""
    content = transforms_content(path.parent, views, dataset_to_scene)
    for frame in content["frames"]:
        frame["file_path"] = "./" + frame["file_path"].removesuffix(".png")
    write_json(path, content)


def transforms_content(folder: Path, views: list[View], dataset_to_scene: Array, with_angle: bool = True) -> JsonObject:
    """Build the JSON content of a transforms file. The views' files must lie below `folder`.

    If all the views have the same intrinsics, these are written once at the top level. `with_angle` adds
    `camera_angle_x` to them.
    """
    all_intrinsics = [_intrinsics_keys(view.camera, with_angle) for view in views]
    shared = bool(all_intrinsics) and all(intrinsics == all_intrinsics[0] for intrinsics in all_intrinsics)
    frames = []
    for view, intrinsics in zip(views, all_intrinsics, strict=True):
        files = {"file_path": view.image, "mask_path": view.mask, "depth_file_path": view.depth}
        frame = {key: path.relative_to(folder).as_posix() for key, path in files.items() if path}
        frames.append(
            frame | {"transform_matrix": view.camera.camera_to_world.tolist()} | ({} if shared else intrinsics)
        )
    return {**(all_intrinsics[0] if shared else {}), "dataset_to_scene": dataset_to_scene.tolist(), "frames": frames}


def _without_nulls(keys: JsonObject) -> JsonObject:
    return {key: value for key, value in keys.items() if value is not None}


def _intrinsics_keys(camera: Camera, with_angle: bool) -> JsonObject:
    intrinsics: JsonObject = {}
    if camera.orthographic:
        intrinsics["camera_model"] = ORTHOGRAPHIC
    elif with_angle:
        intrinsics["camera_angle_x"] = camera.angle_x
    intrinsics |= {"w": camera.width, "h": camera.height, "fl_x": camera.focal_x, "fl_y": camera.focal_y}
    intrinsics |= {"cx": camera.centre_x, "cy": camera.centre_y}
    if any(camera.distortion):
        intrinsics |= zip(DISTORTION_KEYS, camera.distortion, strict=True)
    return intrinsics


def _parse_camera(matrix: Any, keys: JsonObject, image: Path, size_of: SizeLookup | None) -> Camera:
    model = keys.get("camera_model", "OPENCV")
    unsupported = (
        [key for key in UNSUPPORTED_KEYS if float(keys.get(key, 0))] if model in SUPPORTED_MODELS else [str(model)]
    )
    if unsupported:
        raise ValueError(
            f"its lens has {', '.join(unsupported)}, but only pinhole cameras with at most k1, k2, p1 and p2 are "
            "supported, so the images must be undistorted first"
        )
    width, height = (int(float(keys["w"])), int(float(keys["h"]))) if "w" in keys or not size_of else size_of(image)
    stated_x, stated_y = _parse_focal(keys, "x", width), _parse_focal(keys, "y", height)
    focal_x = stated_y if stated_x is None else stated_x
    if focal_x is None:
        raise ValueError("it has no focal length, as fl_x or camera_angle_x")
    focals = focal_x, focal_x if stated_y is None else stated_y
    centre = float(keys.get("cx", width / 2)), float(keys.get("cy", height / 2))
    k1, k2, p1, p2 = (float(keys.get(key, 0)) for key in DISTORTION_KEYS)
    return validate_camera(
        Camera(parse_rigid_pose(matrix), width, height, *focals, *centre, (k1, k2, p1, p2), model == ORTHOGRAPHIC)
    )


def _parse_focal(keys: JsonObject, axis: str, side: int) -> float | None:
    """Return the focal length in pixels along `axis`, or None. Keys are tried in instant-ngp's order of precedence."""
    if (name := f"{axis}_fov") in keys:
        angle, unit = math.radians(float(keys[name])), "degrees, between 0 and 180"
    elif (name := f"fl_{axis}") in keys:
        return float(keys[name])
    elif (name := f"camera_angle_{axis}") in keys:
        angle, unit = float(keys[name]), "radians, between 0 and π"
    else:
        return None
    if not 0 < angle < math.pi:
        raise ValueError(f"{name} is {keys[name]}, but it must be in {unit}")
    return side / 2 / math.tan(angle / 2)

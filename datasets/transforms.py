"""One transforms file: a JSON list of frames, each a camera and the path of its image."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from .cameras import Array, Camera
from .dataset import View
from .errors import UserError
from .files import read_json, write_json
from .finding import Finder
from .limits import MOST_VIEWS, require_count
from .validation import checked, rigid_pose, similarity

DISTORTION_KEYS = ("k1", "k2", "p1", "p2")
ORTHOGRAPHIC = "ORTHOGRAPHIC"
MODELS = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL", "FULL_OPENCV", ORTHOGRAPHIC)
UNSUPPORTED_KEYS = ("is_fisheye", "latlong", "equirectangular", "ftheta_p0", "k3", "k4", "k5", "k6")

Keys = dict[str, Any]
# Gives the (width, height) of a frame whose file does not state it, from the path of its image.
SizeLookup = Callable[[Path], tuple[int, int]]
# Gives the keys that hold for a frame, from those at the top of the file and its own. Each format has its rule.
Precedence = Callable[[Keys, Keys], Keys]


def frame_wins(top: Keys, frame: Keys) -> Keys:
    """The paper's loaders take pixels to be square, and scripts for them often export a wrong vertical angle."""
    keys = top | frame
    unread = ("x_fov", "y_fov", "camera_angle_y") if "camera_angle_x" in keys or "fl_x" in keys else ()
    return {key: value for key, value in keys.items() if key not in unread}


@dataclass(frozen=True)
class TransformsFile:
    path: Path
    top: Keys
    frames: list[Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        file = cls.read_if_any(path)
        if file is None:
            raise UserError(f'{path} has no "frames" list. Choose a transforms file.')
        return file

    @classmethod
    def read_if_any(cls, path: Path) -> Self | None:
        """None for JSON of another kind."""
        content = read_json(path)
        if not isinstance(content, dict) or not isinstance(frames := content.pop("frames", None), list):
            return None
        require_count(path, len(frames), "frames", MOST_VIEWS)
        return cls(path, _stated(content), frames)

    @property
    def dataset_to_scene(self) -> Array:
        with self.blaming('"dataset_to_scene"'):
            return similarity(self.top.get("dataset_to_scene", np.eye(4)))

    def views(self, size_of: SizeLookup | None, precedence: Precedence = frame_wins) -> list[View]:
        finder, views = Finder(self.path.parent), []
        for number, given in enumerate(self.frames):
            with self.blaming(f"frame {number}"):
                frame = _stated(given)
                image = finder.image(frame.get("file_path", f"frame {number}"))
                mask, depth = (
                    finder.expected(frame[key]) if frame.get(key) else None for key in ("mask_path", "depth_file_path")
                )
                camera = _camera(frame["transform_matrix"], precedence(self.top, frame), image, size_of)
                views.append(View(camera, image, mask, depth))
        return views

    @contextmanager
    def blaming(self, place: str) -> Iterator[None]:
        """Turn the errors of a wrong value into one that names the file and the place in it."""
        try:
            yield
        except KeyError as error:
            raise UserError(f"{self.path}: {place} has no {error}. Add it or export the file again.") from error
        except (ArithmeticError, AttributeError, TypeError, ValueError) as error:
            raise UserError(
                f"{self.path}: {place} is not usable: {error}. Repair it or export the file again."
            ) from error


def read_transforms(path: Path, size_of: SizeLookup | None = None) -> tuple[list[View], Array]:
    """The views and `dataset_to_scene`. A frame's own intrinsics override those at the top."""
    file = TransformsFile.read(path)
    return file.views(size_of), file.dataset_to_scene


def write_transforms(path: Path, views: list[View], dataset_to_scene: Array) -> None:
    """As the paper's loaders read it. They append ".png" themselves."""
    content = transforms_content(path.parent, views, dataset_to_scene)
    for frame in content["frames"]:
        frame["file_path"] = "./" + frame["file_path"].removesuffix(".png")
    write_json(path, content)


def transforms_content(folder: Path, views: list[View], dataset_to_scene: Array, angle: bool = True) -> Keys:
    """Intrinsics that all views share stand once at the top. Files must lie below `folder`."""
    lenses = [_lens(view.camera, angle) for view in views]
    shared = bool(lenses) and all(lens == lenses[0] for lens in lenses)
    frames = []
    for view, lens in zip(views, lenses, strict=True):
        files = {"file_path": view.image, "mask_path": view.mask, "depth_file_path": view.depth}
        frame = {key: path.relative_to(folder).as_posix() for key, path in files.items() if path}
        frames.append(frame | {"transform_matrix": view.camera.camera_to_world.tolist()} | ({} if shared else lens))
    return {**(lenses[0] if shared else {}), "dataset_to_scene": dataset_to_scene.tolist(), "frames": frames}


def _stated(keys: Keys) -> Keys:
    return {key: value for key, value in keys.items() if value is not None}


def _lens(camera: Camera, angle: bool) -> Keys:
    lens: Keys = {}
    if camera.orthographic:
        lens["camera_model"] = ORTHOGRAPHIC
    elif angle:
        lens["camera_angle_x"] = camera.angle_x
    lens |= {"w": camera.width, "h": camera.height, "fl_x": camera.focal_x, "fl_y": camera.focal_y}
    lens |= {"cx": camera.centre_x, "cy": camera.centre_y}
    if any(camera.distortion):
        lens |= zip(DISTORTION_KEYS, camera.distortion, strict=True)
    return lens


def _camera(matrix: Any, keys: Keys, image: Path, size_of: SizeLookup | None) -> Camera:
    model = keys.get("camera_model", "OPENCV")
    unsupported = [key for key in UNSUPPORTED_KEYS if float(keys.get(key, 0))] if model in MODELS else [str(model)]
    if unsupported:
        raise ValueError(
            f"its lens has {', '.join(unsupported)}, but only pinhole cameras with at most k1, k2, p1 and p2 are "
            "supported, so the images must be undistorted first"
        )
    width, height = (int(float(keys["w"])), int(float(keys["h"]))) if "w" in keys or not size_of else size_of(image)
    across, down = _focal(keys, "x", width), _focal(keys, "y", height)
    focal_x = down if across is None else across
    if focal_x is None:
        raise ValueError("it has no focal length, as fl_x or camera_angle_x")
    focals = focal_x, focal_x if down is None else down
    centre = float(keys.get("cx", width / 2)), float(keys.get("cy", height / 2))
    k1, k2, p1, p2 = (float(keys.get(key, 0)) for key in DISTORTION_KEYS)
    return checked(Camera(rigid_pose(matrix), width, height, *focals, *centre, (k1, k2, p1, p2), model == ORTHOGRAPHIC))


def _focal(keys: Keys, axis: str, side: int) -> float | None:
    """In instant-ngp's order of precedence."""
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

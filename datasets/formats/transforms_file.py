"""Read and write one transforms file: a JSON list of frames, each with a camera and the path of its image.

The NeRF-synthetic, nerfstudio and instant-ngp formats are all made of such files.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..cameras import Array
from ..dataset import View, summarise_names
from ..errors import UserError
from ..files import read_json, write_json
from ..limits import MAX_DATASET_VIEWS, require_count
from ..read_log import ReadLog
from ..validation import parse_rigid_pose, parse_similarity
from .file_search import FileFinder
from .intrinsics import FOCAL_KEYS, JsonObject, intrinsics_keys, parse_camera

# The words by which a file's name says that it holds a split.
SPLIT_WORDS = {"train": ["train"], "val": ["val", "valid", "validation"], "test": ["test", "testing", "eval"]}

# A function from an image's path to its (width, height), for frames whose transforms file does not state the size.
SizeLookup = Callable[[Path], tuple[int, int]]
# A function that merges a file's top-level keys with one frame's keys. Each format has its own rule of precedence.
KeyMerger = Callable[[JsonObject, JsonObject], JsonObject]


def merge_frame_keys(top: JsonObject, frame: JsonObject) -> JsonObject:
    """Let a frame's keys override the top-level ones. Any focal length in the frame replaces all top-level ones."""
    replaced = FOCAL_KEYS if FOCAL_KEYS & frame.keys() else set()
    return {key: value for key, value in top.items() if key not in replaced} | frame


def merge_synthetic_keys(top: JsonObject, frame: JsonObject) -> JsonObject:
    """Merge the keys as the NeRF-synthetic format does.

    If `camera_angle_x` or `fl_x` is given, the other field-of-view keys are ignored. The NeRF paper's loaders assume
    square pixels, and scripts that export for them often write a wrong vertical angle.
    """
    keys = merge_frame_keys(top, frame) if {"camera_angle_x", "fl_x"} & frame.keys() else top | frame
    ignored = ("x_fov", "y_fov", "camera_angle_y") if "camera_angle_x" in keys or "fl_x" in keys else ()
    return {key: value for key, value in keys.items() if key not in ignored}


def note_unread_files(folder: Path, read: Collection[Path], log: ReadLog) -> None:
    """Name the folder's files that are called like a split's transforms file, but are not among those read."""
    if unread := sorted(path.name for path in folder.glob("transforms_*.json") if path not in read):
        log.notes.append(
            f"These transforms files are not part of the format, and are not read: {summarise_names(unread)}."
        )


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

    def views(
        self, size_of: SizeLookup | None, log: ReadLog, merge_keys: KeyMerger = merge_synthetic_keys
    ) -> list[View]:
        finder, frames, images = FileFinder(self.path.parent), [], []
        for index, frame in enumerate(self.frames):
            with self.error_context(f"frame {index}"):
                frames.append(_without_nulls(frame))
                images.append(finder.image_path(frames[-1].get("file_path", f"frame {index}")))

        def read_view(index: int) -> View:
            frame, image = frames[index], images[index]
            with self.error_context(f"frame {index}"):
                mask, depth = (
                    finder.find_or_expected(frame[key]) if frame.get(key) else None
                    for key in ("mask_path", "depth_file_path")
                )
                pose, keys = parse_rigid_pose(frame["transform_matrix"], log.notes), merge_keys(self.top, frame)
                size = (int(float(keys["w"])), int(float(keys["h"]))) if "w" in keys or not size_of else size_of(image)
                return View(parse_camera(pose, keys, size, log.notes), image, mask, depth)

        return log.usable(images, read_view)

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
    return file.views(size_of, ReadLog(strict=True)), file.dataset_to_scene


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
    all_intrinsics = [intrinsics_keys(view.camera, with_angle) for view in views]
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

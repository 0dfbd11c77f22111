"""A snapshot of the open scene as it is on screen, for the background Blender to render.

It stays in the dataset's folder until the capture is complete, so that a stopped capture resumes with the same scene.
"""

import os
import shutil
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...backend.config.capture import CaptureSettings
from ...datasets.errors import UserError
from ...datasets.files import explain_write_errors, read_json, write_json
from .animated import animated_values, restore_animated_values
from .sources import point_cache_folder


class Snapshot:
    """A saved copy of the scene, plus what saving omits: unsaved image edits, animated values and disk caches."""

    def __init__(self, out: Path) -> None:
        self.folder = out / ".scene"
        self.blend, self._state = self.folder / "scene.blend", self.folder / "state"

    @property
    def taken(self) -> bool:
        return self._state.is_file()

    @property
    def settings(self) -> CaptureSettings:
        try:
            return CaptureSettings(**read_json(self._state)["settings"])
        except (KeyError, TypeError) as error:
            raise UserError(f"{self._state} is damaged or from a newer nerfsmith.", "Capture anew.") from error

    def take(self, settings: CaptureSettings) -> None:
        """Write the snapshot. This runs in the user's Blender, and must change nothing there."""
        painted = [image for image in bpy.data.images if image.is_dirty and image.users and image.source != "VIEWER"]
        for image in painted:
            if image.source not in ("FILE", "GENERATED"):
                raise UserError(
                    f"The image {image.name!r} has unsaved painting on several tiles or frames, which Blender cannot "
                    "hand over.",
                    "Save the image, then capture.",
                )
        with explain_write_errors(self.folder.parent):
            self.folder.mkdir(parents=True)
            for number, image in enumerate(painted):
                np.save(self._pixels_path(number), _pixels_of(image))
        state = {
            "settings": asdict(settings),
            "original": self._original_with_caches(),
            "painted": [image.name_full for image in painted],
            "values": animated_values(),
        }
        _save_copy(self.blend)
        write_json(self._state, state)

    def copy_point_caches(self) -> None:
        """Copy the original file's disk caches to where Blender will look. The worker calls this before loading."""
        original, copies = read_json(self._state)["original"], point_cache_folder(self.blend)
        if original and point_cache_folder(self.folder / original).is_dir() and not copies.exists():
            with explain_write_errors(copies):
                temp_path = shutil.copytree(
                    point_cache_folder(self.folder / original), self.folder / "caches", dirs_exist_ok=True
                )
                Path(temp_path).rename(copies)

    def restore(self) -> None:
        """Apply the image edits and animated values. The worker calls this once the copy is loaded and at its frame."""
        state = read_json(self._state)
        images = {image.name_full: image for image in bpy.data.images}
        for number, name in enumerate(state["painted"]):
            if name in images:  # Blender does not save unused images
                _set_pixels(images[name], np.load(self._pixels_path(number)))
        restore_animated_values(state["values"])

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        with suppress(OSError):  # the dataset's folder is removed only if it is empty
            self.folder.parent.rmdir()

    def _original_with_caches(self) -> str:
        """Return the open file's path from the snapshot's folder, or "" if it has no disk caches to copy."""
        if not bpy.data.filepath or not point_cache_folder(Path(bpy.data.filepath)).is_dir():
            return ""
        try:
            return os.path.relpath(bpy.data.filepath, self.folder.resolve())
        except ValueError:  # on Windows, no relative path leads to another drive
            return bpy.data.filepath

    def _pixels_path(self, number: int) -> Path:
        return self.folder / f"painting-{number}.npy"


def _save_copy(path: Path) -> None:
    """Save a copy of the open file. It has no thumbnail, because Blender would block while it rendered one."""
    preferences: Any = bpy.context.preferences
    thumbnail, was_dirty = preferences.filepaths.file_preview_type, preferences.is_dirty
    preferences.filepaths.file_preview_type = "NONE"
    try:
        bpy.ops.wm.save_as_mainfile(filepath=str(path), copy=True, compress=False, relative_remap=True)
    except RuntimeError as error:
        raise UserError(f"Cannot save a copy of the scene to render from: {str(error).strip()}") from error
    finally:
        preferences.filepaths.file_preview_type, preferences.is_dirty = thumbnail, was_dirty


def _pixels_of(image: Any) -> np.ndarray:
    pixels = np.empty((image.size[1], image.size[0], image.channels), np.float32)
    image.pixels.foreach_get(pixels.ravel())
    return pixels if image.is_float else (pixels * 255 + 0.5).astype(np.uint8)


def _set_pixels(image: Any, pixels: np.ndarray) -> None:
    height, width = pixels.shape[:2]
    if not all(image.size):  # the image's file is missing
        image.source, image.use_generated_float = "GENERATED", pixels.dtype != np.uint8
    if tuple(image.size) != (width, height):
        image.scale(width, height)
    image.pixels.foreach_set((pixels / np.float32(255) if pixels.dtype == np.uint8 else pixels).ravel())
    image.pack()  # otherwise Cycles would read the file on disk

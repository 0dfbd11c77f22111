"""Keeping the add-on's paths right when a project is moved, copied or shared.

Blender does not remap an add-on's paths when a file is saved in another folder. They are therefore absolute while a
file is open, and relative only in the saved file, where they also do not reveal the user's name.
"""

# ruff: noqa: PTH110, PTH111 (pathlib would raise errors for another user's folders)

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import bpy

from .field.objects import fields_among
from .results.placing import dependencies, is_result
from .ui.properties import settings_of
from .ui.property_helpers import resolved_path

SCENE_PATH_PROPERTIES = ("folder", "dataset", "run")

Slot = tuple[Any, str]  # the owner of a property, and the property's name
_paths_before_saving: list[tuple[Any, str, str]] = []


def make_paths_portable(blend: str) -> None:
    """Make the paths relative to the .blend file that is about to be saved, until `restore_paths` is called."""
    if not blend:  # the startup file has no path
        return
    folder = Path(blend).resolve().parent
    for block in _blocks_with_paths():
        settings, slots = _settings_and_paths(block)
        if slots or settings.home:
            settings.home = _from_home(folder) or ""
        for owner, name in slots:
            if bpy.data.filepath or not getattr(owner, name).startswith("//"):
                _replace_path(owner, name, _portable(resolved_path(getattr(owner, name)), folder))
    # Blender itself remaps these paths from the open file's folder to the new one.
    base = Path(bpy.data.filepath or blend).parent
    for owner, name in _files_of_results():
        path = getattr(owner, name)
        if not path.startswith("//") and (relative := _relative(Path(path), base)):
            _replace_path(owner, name, relative)


def restore_paths() -> None:
    while _paths_before_saving:
        setattr(*_paths_before_saving.pop())


def resolve_stored_paths() -> None:
    """Make the paths of a file that was just opened absolute."""
    for block in _blocks_with_paths() if bpy.data.filepath else ():
        _resolve_paths(block, Path(bpy.data.filepath))


def resolve_appended_paths(block: bpy.types.ID, library: str) -> None:
    """Make the paths of a scene or a field absolute, if it was just appended from the .blend file `library`."""
    if isinstance(block, bpy.types.Scene | bpy.types.Mesh) and block in _blocks_with_paths():
        _resolve_paths(block, Path(bpy.path.abspath(library)))


def _resolve_paths(block: bpy.types.ID, blend: Path) -> None:
    settings, slots = _settings_and_paths(block)
    blend = blend.resolve()
    old_blend = Path(os.path.expanduser(settings.home), blend.name) if settings.home else blend
    for owner, name in slots:
        setattr(owner, name, _locate(getattr(owner, name), old_blend, blend))


def _locate(stored: str, old_blend: Path, blend: Path) -> str:
    """Return the absolute form of a path from a file that was saved as `old_blend`, and is now `blend`.

    The path keeps its place relative to the file. It stays in the old place only if the file has left it behind.
    """
    if not stored.startswith("//"):  # older versions stored every path in full
        relative = _relative(Path(stored), old_blend.parent)
        moved = relative and os.path.normpath(blend.parent / relative[2:])
        return moved if moved and os.path.exists(moved) else os.path.expanduser(stored)
    relative = bpy.path.native_pathsep(stored)[2:]
    old, new = (os.path.normpath(each.parent / relative) for each in (old_blend, blend))
    belongs_to_original = not relative.startswith("..") and os.path.exists(old_blend)  # a copy must not write there
    return old if os.path.exists(old) and not (os.path.exists(new) or belongs_to_original) else new


def _portable(path: Path, folder: Path) -> str:
    """Return the form in which to store an absolute path in a .blend file in `folder`."""
    if _from_home(folder) is None and (from_home := _from_home(path)):
        return from_home
    return _relative(path, folder) or _from_home(path) or str(path)


def _relative(path: Path, folder: Path) -> str | None:
    """Return Blender's relative form of a path, or None if it shares no folder with `folder` below the root."""
    if path.is_absolute() and path.parts[:2] == folder.parts[:2]:
        return "//" + Path(os.path.relpath(path, folder)).as_posix()
    return None


def _from_home(path: Path) -> str | None:
    """Return a path that starts with "~", or None if the path is outside the user's home folder."""
    home = Path(os.path.expanduser("~")).resolve()
    return ("~" / path.relative_to(home)).as_posix() if path.is_relative_to(home) else None


def _replace_path(owner: Any, name: str, path: str) -> None:
    original = getattr(owner, name)
    _paths_before_saving.append((owner, name, original))
    setattr(owner, name, "_" * len(os.fsencode(original)))  # Blender saves whatever is left in a path's fixed buffer
    setattr(owner, name, path)


def _blocks_with_paths() -> list[Any]:
    """Return the scenes and the fields' meshes that hold paths.

    Scenes in which nerfsmith was never used are skipped so that they stay unmodified. Linked data is skipped too.
    """
    scenes = [scene for scene in bpy.data.scenes if scene.is_property_set("nerfsmith")]
    meshes = {item.data for item in fields_among(bpy.data.objects)}
    return [block for block in (*scenes, *meshes) if block.library is None]


def _settings_and_paths(block: Any) -> tuple[Any, list[Slot]]:
    """Return the settings of a scene or of a field's mesh, and the paths in them that are not empty."""
    if isinstance(block, bpy.types.Mesh):
        settings, slots = block.nerfsmith_field, [(block.nerfsmith_field, "run")]
    else:
        settings = settings_of(block)
        slots = [(settings, name) for name in SCENE_PATH_PROPERTIES]
        slots += [(folder, "path") for subject in settings.subjects for folder in subject.folders]
    return settings, [slot for slot in slots if getattr(*slot)]


def _files_of_results() -> Iterator[Slot]:
    """Yield the paths of the images and volumes that results read."""
    blocks = set(filter(is_result, bpy.data.objects))
    while blocks:
        blocks = {used for block in blocks for used in dependencies(block) if used and used.library is None}
        yield from ((block, "filepath_raw") for block in blocks if isinstance(block, bpy.types.Image))
        yield from ((block, "filepath") for block in blocks if isinstance(block, bpy.types.Volume))

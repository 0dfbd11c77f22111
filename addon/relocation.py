"""Updating dataset and run paths after a project's folder was moved or copied.

Blender does not remap an add-on's paths. They are therefore kept absolute, and each settings group stores the folder in
which the .blend file was last saved, as its `home` property.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import bpy

from .field.objects import fields_among, settings_of_field
from .ui.properties import settings_of

SCENE_PATH_PROPERTIES = ("folder", "dataset", "run")


def store_blend_folder(blend: str) -> None:
    """Store the folder of the .blend file that is about to be saved."""
    for settings, _ in _settings_with_paths() if blend else ():  # the startup file has no path
        settings.home = str(Path(blend).resolve().parent)


def remap_paths() -> None:
    """Update the absolute paths in a .blend file that has moved since it was saved.

    A path is updated if something exists at the same location relative to the file. A path outside the old folder is
    updated only if its old target is gone.
    """
    blend_folder = Path(bpy.data.filepath).resolve().parent
    for settings, names in _settings_with_paths():
        for name in names if bpy.data.filepath and settings.home not in ("", str(blend_folder)) else ():
            path = getattr(settings, name)
            with suppress(ValueError):  # the path is on another drive
                moved = Path(os.path.normpath(blend_folder / os.path.relpath(path, settings.home)))
                moved_with_blend = Path(path).is_relative_to(settings.home) or not Path(path).exists()
                if not path.startswith("//") and moved_with_blend and moved.exists():
                    setattr(settings, name, str(moved))


def _settings_with_paths() -> list[tuple[Any, tuple[str, ...]]]:
    """Return each settings group that holds paths, with the names of its non-empty path properties.

    Scenes in which nerfsmith was never used are skipped so that they stay unmodified. Linked data is skipped too.
    """
    scenes = [
        (settings_of(scene), SCENE_PATH_PROPERTIES) for scene in bpy.data.scenes if scene.is_property_set("nerfsmith")
    ]
    owners = scenes + [(settings_of_field(item), ("run",)) for item in fields_among(bpy.data.objects)]
    used = [(settings, tuple(name for name in names if getattr(settings, name))) for settings, names in owners]
    return [(settings, names) for settings, names in used if names and settings.id_data.library is None]

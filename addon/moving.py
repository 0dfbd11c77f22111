"""Finding datasets and runs again after a project's folder was moved or copied.

Blender does not remap an add-on's paths. So they stay absolute, and the file notes the folder that it was saved in.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import bpy

from .field.objects import fields_among, settings_of_field
from .ui.properties import settings_of

SCENE_PATHS = ("folder", "dataset", "run")


def note_home(blend: str) -> None:
    for settings, _ in _owners_of_paths() if blend else ():  # the startup file has no path
        settings.home = str(Path(blend).resolve().parent)


def follow_move() -> None:
    """What lies beside the file now, as it did when the file was saved, is taken for the same thing."""
    here = Path(bpy.data.filepath).resolve().parent
    for settings, names in _owners_of_paths():
        for name in names if bpy.data.filepath and settings.home not in ("", str(here)) else ():
            path = getattr(settings, name)
            with suppress(ValueError):  # on another drive
                moved = Path(os.path.normpath(here / os.path.relpath(path, settings.home)))
                went_along = Path(path).is_relative_to(settings.home) or not Path(path).exists()
                if not path.startswith("//") and went_along and moved.exists():
                    setattr(settings, name, str(moved))


def _owners_of_paths() -> list[tuple[Any, tuple[str, ...]]]:
    """A scene in which nerfsmith was never used is left as it is."""
    scenes = [(settings_of(scene), SCENE_PATHS) for scene in bpy.data.scenes if scene.is_property_set("nerfsmith")]
    owners = scenes + [(settings_of_field(item), ("run",)) for item in fields_among(bpy.data.objects)]
    used = [(settings, tuple(name for name in names if getattr(settings, name))) for settings, names in owners]
    return [(settings, names) for settings, names in used if names and settings.id_data.library is None]

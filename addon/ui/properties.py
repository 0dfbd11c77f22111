"""The panel's settings, which are saved with the scene. Defaults and checks come from the settings dataclasses."""

from pathlib import Path

import bpy

from ...datasets.errors import UserError
from ..results.subjects import Subject
from .dataset.properties import DatasetProperties
from .property_helpers import blend_folder_property, folder_property, resolved_path
from .results.properties import ResultsProperties
from .train.properties import TrainProperties


class SceneSettings(DatasetProperties, TrainProperties, ResultsProperties, bpy.types.PropertyGroup):
    folder: folder_property("Output", "Where datasets and runs go. If empty, a folder beside the .blend file")
    home: blend_folder_property()
    subjects: bpy.props.CollectionProperty(type=Subject, options={"HIDDEN"})


def settings_of(scene: bpy.types.Scene | None) -> SceneSettings:
    return scene.nerfsmith


def absolute_path(path: str) -> Path:
    """Resolve a path that the user chose. A relative one is refused until the .blend file is saved."""
    if path.startswith("//") and not bpy.data.filepath:
        raise UserError(f"{path} is relative to a .blend file that is not saved yet.", "Save it, or give a full path.")
    return resolved_path(path)

"""Where tasks write. Each takes a new numbered place, so nothing that an earlier one made is replaced."""

import re
from pathlib import Path

import bpy

from ..ui.properties import absolute, settings_of


def output_folder(scene: bpy.types.Scene) -> Path:
    if folder := settings_of(scene).folder:
        return absolute(folder)
    if bpy.data.filepath:
        blend = Path(bpy.data.filepath)
        return blend.with_name(f"{blend.stem}-nerfsmith")
    # Not the extension's user folder, which Blender refuses to one installed as "nerfsmith-main".
    return Path(bpy.utils.user_resource("DATAFILES", path="nerfsmith"))


def unused_path(folder: Path, stem: str, ending: str = "") -> Path:
    matches = (re.match(rf"{stem}-(\d+)", path.name) for path in folder.glob(f"{stem}-*"))
    return folder / f"{stem}-{max((int(match[1]) for match in matches if match), default=0) + 1:03}{ending}"

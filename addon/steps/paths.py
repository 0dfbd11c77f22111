"""The paths that tasks write to. Each task gets a new numbered path, so it never overwrites earlier output."""

import re
from datetime import datetime
from functools import cache
from pathlib import Path
from secrets import token_hex

import bpy

from ..ui.properties import absolute_path, settings_of


def output_folder(scene: bpy.types.Scene) -> Path:
    """Return the chosen output folder, or else one beside the .blend file, or else one in Blender's user data."""
    if folder := settings_of(scene).folder:
        return absolute_path(folder)
    if bpy.data.filepath:
        blend = Path(bpy.data.filepath)
        return blend.with_name(f"{blend.stem}-nerfsmith").resolve()
    return unsaved_file_folder()


@cache
def unsaved_file_folder() -> Path:
    """Return a new output folder for a file that was never saved. Opening another file clears the cache."""
    name = f"untitled-{datetime.now():%Y-%m-%d-%H%M}-{token_hex(2)}"
    # This avoids the extension's user folder, which Blender denies to an extension installed as "nerfsmith-main".
    return Path(bpy.utils.user_resource("DATAFILES", path="nerfsmith"), name).resolve()


def next_numbered_path(folder: Path, stem: str, suffix: str = "") -> Path:
    """Return `folder/STEM-NNN` plus `suffix`, with a number that is one higher than any in use."""
    matches = (re.match(rf"{stem}-(\d+)", path.name) for path in folder.glob(f"{stem}-*"))
    return folder / f"{stem}-{max((int(match[1]) for match in matches if match), default=0) + 1:03}{suffix}"

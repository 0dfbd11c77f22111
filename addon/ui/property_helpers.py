"""Shorthands for declaring and reading bpy properties. None of the properties can be animated."""

from pathlib import Path
from typing import Any

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, StringProperty


def folder_property(name: str, description: str) -> Any:
    relative: Any = {"PATH_SUPPORTS_BLEND_RELATIVE"} if bpy.app.version >= (4, 5, 0) else set()
    return StringProperty(name=name, description=description, subtype="DIR_PATH", options=relative)


def resolved_path(path: str, library: bpy.types.Library | None = None) -> Path:
    """Resolve a path from a property, in which "//" stands for the folder of the .blend file or of its `library`."""
    return Path(bpy.path.abspath(path, library=library)).expanduser().resolve()


def blend_folder_property() -> Any:
    """Declare the hidden property that stores the folder in which the .blend file was last saved. See `relocation`."""
    return StringProperty(options={"HIDDEN"})


def bool_property(name: str, description: str, default: bool = False) -> Any:
    return BoolProperty(name=name, description=description, default=default, options=set())


def int_property(name: str, description: str, default: float, low: int = 1, high: int = 2**31 - 1) -> Any:
    return IntProperty(name=name, description=description, default=int(default), min=low, max=high, options=set())


def enum_property(name: str, description: str, items: list[Any], default: str) -> Any:
    return EnumProperty(name=name, description=description, items=items, default=default, options=set())

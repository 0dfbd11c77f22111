"""Where the backend is. This is a preference, so that no .blend file can choose a program to run."""

from pathlib import Path
from typing import Any

import bpy

from ...datasets.errors import Message, UserError
from ..setup.status import EXTENSION, backend_status
from .backend.drawing import draw_backend

NEXT_STEPS = {
    "absent": "Press Set Up Backend, at the top of the sidebar.",
    "unfinished": "Press Set Up Backend, at the top of the sidebar.",
    "stale": "Press Update Backend, at the top of the sidebar.",
}


def _make_absolute(preferences: Any, _: bpy.types.Context) -> None:
    """The sidebar's file browser gives a path relative to the open file, and other files must not reinterpret it."""
    if preferences.environment.startswith("//") and bpy.data.filepath:
        preferences.environment = str(Path(bpy.path.abspath(preferences.environment)).resolve())


class Preferences(bpy.types.AddonPreferences):
    bl_idname = EXTENSION

    environment: bpy.props.StringProperty(
        name="Environment",
        description="Use a Python environment in which you have installed nerfsmith, or the folder that holds it as "
        ".venv. If empty, the add-on sets up one of its own",
        subtype="DIR_PATH",
        update=_make_absolute,
    )
    use_gpu: bpy.props.BoolProperty(
        name="Use the NVIDIA GPU",
        description="Download the libraries for training on the GPU, which is many times faster. "
        "To change a backend that is already set up, repair it",
        default=True,
    )

    def draw(self, context: bpy.types.Context) -> None:
        draw_backend(self.layout, context, in_full=True)


def find_backend() -> Path | None:
    return backend_status().program


def require_backend() -> Path:
    if program := find_backend():
        return program
    raise UserError(missing_backend_advice())


def missing_backend_advice() -> Message:
    status = backend_status()
    return Message(status.text, NEXT_STEPS.get(status.state, ""))

"""The add-on's preferences, and finding the backend's program.

The backend's location is a preference and not a scene setting, so that a .blend file cannot choose a program to run.
"""

from pathlib import Path
from typing import Any

import bpy

from ...datasets.errors import Message, UserError
from ..setup.status import EXTENSION, backend_status
from .backend.drawing import draw_backend

HINT_BY_STATE = {
    "absent": "Press Set Up Backend, at the top of the sidebar.",
    "unfinished": "Press Set Up Backend, at the top of the sidebar.",
    "stale": "Press Update Backend, at the top of the sidebar.",
}


def _make_absolute(preferences: Any, _: bpy.types.Context) -> None:
    """Make the environment's path absolute, so that its meaning does not depend on which file is open.

    The sidebar's file browser gives a path that is relative to the open .blend file.
    """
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
        draw_backend(self.layout, context, detailed=True)


def find_backend() -> Path | None:
    return backend_status().program


def require_backend() -> Path:
    if program := find_backend():
        return program
    raise UserError(missing_backend_advice())


def missing_backend_advice() -> Message:
    """Return a message that says why there is no backend, and what to do about it."""
    status = backend_status()
    return Message(status.text, HINT_BY_STATE.get(status.state, ""))

"""Where the backend is. This is a preference, so that no .blend file can choose a program to run."""

from pathlib import Path

import bpy

from ...datasets.errors import UserError
from .text import draw_paragraph

EXTENSION = __name__.removesuffix(".addon.ui.preferences")  # depends on the repository and the folder's name
PROGRAMS = ("bin/nerfsmith", "Scripts/nerfsmith.exe")
HOW_TO_INSTALL = (
    "Training needs the nerfsmith backend.\n"
    "1. Clone the nerfsmith repository.\n"
    "2. In it, run: python tools/quickstart.py install\n"
    "3. Choose the .venv folder that this makes as the Backend in the add-on's preferences."
)


class Preferences(bpy.types.AddonPreferences):
    bl_idname = EXTENSION

    environment: bpy.props.StringProperty(
        name="Backend",
        description="A Python environment with nerfsmith installed, or the folder that holds it as .venv",
        subtype="DIR_PATH",
    )

    def draw(self, context: bpy.types.Context) -> None:
        self.layout.prop(self, "environment")
        if program := find_backend():
            self.layout.label(text=f"Found {program}", icon="CHECKMARK")
        else:
            draw_paragraph(self.layout, context, missing_backend_advice(), "INFO")


def find_backend() -> Path | None:
    folder = Path(_environment()).expanduser()
    if not folder.is_absolute():  # else the open file or the working folder would decide
        return None
    programs = (root / program for root in (folder, folder / ".venv") for program in PROGRAMS)
    return next((program for program in programs if program.is_file()), None)


def require_backend() -> Path:
    if program := find_backend():
        return program
    raise UserError(missing_backend_advice())


def missing_backend_advice() -> str:
    return f"nerfsmith is not installed in {_environment()}.\n{HOW_TO_INSTALL}" if _environment() else HOW_TO_INSTALL


def _environment() -> str:
    return bpy.context.preferences.addons[EXTENSION].preferences.environment

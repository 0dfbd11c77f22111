"""Which backend the add-on would start now, or why there is none."""

import os
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

import bpy

from ...backend.runtime import nvidia
from ...backend.runtime.processes import environment_program
from .machine import Sizes, this_machine
from .recipe import Recipe
from .task import setup

EXTENSION = __name__.removesuffix(".addon.setup.status")  # depends on the repository and the folder's name
STILL_CAPTURES = "You can still capture datasets, and train them on another machine."

State = Literal["ready", "not found", "installing", "unsupported", "absent", "unfinished", "stale"]

wanted_recipe = cache(Recipe.wanted)  # an updated extension is imported anew
has_nvidia_driver = cache(nvidia.has_driver)


@dataclass(frozen=True)
class Status:
    state: State
    text: str
    program: Path | None = None  # only when ready


def backend_status() -> Status:
    if preferences().environment:
        return _chosen_status(preferences().environment)
    if setup.busy and setup.task.installs:
        return Status("installing", "The backend is being set up. You can capture meanwhile.")
    if obstacle := this_machine().obstacle():
        return Status("unsupported", f"{obstacle} {STILL_CAPTURES}")
    environment = own_environment()
    recorded, program = Recipe.recorded(environment), environment_program(environment, "nerfsmith")
    if not environment.exists():
        return Status("absent", "Training needs the backend, which is set up once. Capture works without it.")
    if recorded is None or not recorded.source or not program.is_file():
        return Status("unfinished", "The backend's set-up did not finish.")
    if recorded != wanted_recipe():
        changed = "Blender has moved or" if recorded.source == wanted_recipe().source else "The add-on has"
        return Status("stale", f"{changed} changed since the backend was set up.")
    return Status("ready", "The backend is ready.", program)


def backend_variables() -> dict[str, str]:
    """To start the backend with. Variables meant for another Python would break the add-on's own environment."""
    own = not preferences().environment
    return {name: value for name, value in os.environ.items() if not (own and name.startswith("PYTHON"))}


def preferences() -> Any:
    return bpy.context.preferences.addons[EXTENSION].preferences


def own_environment() -> Path:
    """In the extension's user folder, which outlives an update and goes when the extension is removed."""
    repository = EXTENSION.rpartition(".")[0]  # Blender has no such folder for a name like "nerfsmith-main"
    return Path(bpy.utils.extension_path_user(f"{repository}.nerfsmith"), "backend")


def wants_gpu() -> bool:
    return has_nvidia_driver() and preferences().use_gpu


def download_sizes() -> Sizes:
    return Sizes.of(sys.platform, wants_gpu())


def needs_download() -> bool:
    return not wanted_recipe().shares_libraries(Recipe.recorded(own_environment()))


def _chosen_status(choice: str) -> Status:
    folder = Path(choice).expanduser()
    if not folder.is_absolute() or choice.startswith("//"):  # else the open file or the working folder would decide
        return Status("not found", f"{choice} is a relative path. Give the environment's full path.")
    for root in (folder, folder / ".venv"):
        if (program := environment_program(root, "nerfsmith")).is_file():
            return Status("ready", f"Using the environment {root}.", program)
    return Status("not found", f"nerfsmith is not installed in {choice}. Choose another environment, or none.")

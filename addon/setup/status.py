"""Which backend the add-on would start now, or why there is none."""

import os
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

import bpy

from ...backend.runtime import nvidia
from ...backend.runtime.processes import venv_program
from .machine import InstallSizes, this_machine
from .recipe import Recipe
from .task import setup

EXTENSION = __name__.removesuffix(".addon.setup.status")  # this varies with the repository and the folder's name
CAPTURE_STILL_WORKS = "You can still capture datasets, and train them on another machine."

State = Literal["ready", "not found", "installing", "unsupported", "absent", "unfinished", "stale"]

wanted_recipe = cache(Recipe.wanted)  # caching is safe, as Blender imports an updated extension again
has_nvidia_driver = cache(nvidia.has_driver)


@dataclass(frozen=True)
class Status:
    state: State
    text: str
    program: Path | None = None  # the `nerfsmith` executable, if the state is "ready"


def backend_status() -> Status:
    if preferences().environment:
        return _existing_environment_status(preferences().environment)
    if setup.busy and setup.task.installs:
        return Status("installing", "The backend is being set up. You can capture meanwhile.")
    if reason := this_machine().unsupported_reason():
        return Status("unsupported", f"{reason} {CAPTURE_STILL_WORKS}")
    environment = own_environment()
    installed, program = Recipe.installed(environment), venv_program(environment, "nerfsmith")
    if not environment.exists():
        return Status("absent", "Training needs the backend, which is set up once. Capture works without it.")
    if installed is None or not installed.source or not program.is_file():
        return Status("unfinished", "The backend's set-up did not finish.")
    if installed != wanted_recipe():
        changed = "Blender has moved or" if installed.source == wanted_recipe().source else "The add-on has"
        return Status("stale", f"{changed} changed since the backend was set up.")
    if not venv_program(environment, "python").is_file():
        return Status("unfinished", "The backend's environment has lost its Python.")
    return Status("ready", "The backend is ready.", program)


def backend_variables() -> dict[str, str]:
    """Return the environment variables with which to start the backend.

    The add-on's own environment gets no PYTHON* variables, as they are meant for another Python and would break it.
    """
    own = not preferences().environment
    return {name: value for name, value in os.environ.items() if not (own and name.startswith("PYTHON"))}


def preferences() -> Any:
    return bpy.context.preferences.addons[EXTENSION].preferences


def own_environment() -> Path:
    """Return the path of the add-on's own environment.

    It is in the extension's user folder, which survives updates and is removed with the extension.
    """
    repository = EXTENSION.rpartition(".")[0]  # Blender gives no user folder to a name like "nerfsmith-main"
    return Path(bpy.utils.extension_path_user(f"{repository}.nerfsmith"), "backend")


def wants_gpu() -> bool:
    return has_nvidia_driver() and preferences().use_gpu


def download_sizes() -> InstallSizes:
    return InstallSizes.of(sys.platform, wants_gpu())


def needs_download() -> bool:
    return not wanted_recipe().has_same_libraries(Recipe.installed(own_environment()))


def _existing_environment_status(choice: str) -> Status:
    folder = Path(choice).expanduser()
    # With a relative path, the open file or the working folder would decide which program runs.
    if not folder.is_absolute() or choice.startswith("//"):
        return Status("not found", f"{choice} is a relative path. Give the environment's full path.")
    for root in (folder, folder / ".venv"):
        if (program := venv_program(root, "nerfsmith")).is_file():
            return Status("ready", f"Using the environment {root}.", program)
    return Status("not found", f"nerfsmith is not installed in {choice}. Choose another environment, or none.")

"""The API's function that checks an installation."""

from typing import Any

from ..config.train import Device
from ..config.validation import require_choice
from ..runtime.console import run_in_terminal
from .running import PathLike, optional_path


def doctor(*, device: Device = "auto", blender: PathLike | None = None, quiet: bool = False) -> dict[str, Any]:
    """Check the installation. Returns `ok`, `can_train` and `findings`, each with its topic, text and verdict."""
    require_choice("device", device, Device)
    from ..jobs.doctor.findings import run_diagnostics

    return run_in_terminal(run_diagnostics(device, optional_path(blender)), quiet)

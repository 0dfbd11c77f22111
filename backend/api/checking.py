"""The verb that checks an installation."""

from typing import Any

from ..checks import require_choice
from ..console import follow
from ..settings import Device
from .paths import PathLike, optional_path


def doctor(*, device: Device = "auto", blender: PathLike | None = None, quiet: bool = False) -> dict[str, Any]:
    """Check the installation. Returns `ok`, `can_train` and `findings`, each with its topic, text and verdict."""
    require_choice("device", device, Device)
    from ..doctor.findings import examine

    return follow(examine(device, optional_path(blender)), quiet)

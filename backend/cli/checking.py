"""The command that checks an installation."""

import sys
from json import dumps
from pathlib import Path
from typing import Any

from ..api import checking
from ..config.train import Device


def doctor(device: Device = "auto", blender: Path | None = None, json: bool = False) -> None:
    """Check the packages, the devices and Blender. Exit with code 1 if there is a problem.

    Args:
        device: cpu skips the GPU check. With cuda, a missing GPU counts as a problem.
        blender: A Blender program to check instead of the one that capture would find.
        json: Print one JSON object.
    """
    report = checking.doctor(device=device, blender=blender, quiet=json)
    lines = ("{verdict:<8} {topic:<10} {text}".format(**finding) for finding in report["findings"])
    print(dumps(report) if json else "\n".join(lines))
    if not report["ok"]:
        sys.exit(1)


COMMANDS: dict[str, Any] = {"doctor": doctor}

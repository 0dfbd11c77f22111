"""Work that needs Blender, run in a background copy of it. Imports neither torch nor bpy: the panel uses this too."""

import json
import os
import shutil
import sys
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..datasets.errors import UserError
from .capture_settings import CaptureSettings
from .events import Job
from .workers import Worker

WORKER_SCRIPT = Path(__file__).parents[1] / "addon" / "worker_script.py"
TASK_ID = 0  # a Blender worker does one task and exits
MACOS_BLENDER = "/Applications/Blender.app/Contents/MacOS/Blender"


def capture(
    scene: Path, out: Path, settings: CaptureSettings, blender: Path | None = None, overwrite: bool = False
) -> Job[Path]:
    """Render a .blend, .glb, .gltf, .obj or .fbx file to a Realistic Synthetic dataset in `out`."""
    yield from run_in_blender(capture_task(scene, out, settings, overwrite), blender)
    return out


def capture_task(scene: Path, out: Path, settings: CaptureSettings, overwrite: bool = False) -> dict[str, Any]:
    paths = {"scene": scene.absolute(), "out": out.absolute()}
    return {"task": "capture", **paths, "settings": asdict(settings), "overwrite": overwrite}


def run_in_blender(task: dict[str, Any], blender: Path | None) -> Job[dict[str, Any]]:
    """Closing the generator ends the worker."""
    with TemporaryDirectory(prefix="nerfsmith-") as folder:
        worker = start_blender(task, blender, Path(folder))
        try:
            return (yield from worker.follow(TASK_ID))
        finally:
            worker.kill()


def start_blender(task: dict[str, Any], blender: Path | None, folder: Path) -> Worker:
    # Blender's own temporary files go in `folder` too, because a stopped worker cannot clear them away.
    worker = Worker(blender_command(blender), folder, os.environ | {"TMPDIR": str(folder), "TEMP": str(folder)})
    worker.send(json.dumps(task, default=str) + "\n")
    return worker


def blender_command(blender: Path | None) -> list[str | Path]:
    """Prefer the Blender that was named, then this Python's bpy module, then an installed Blender."""
    if blender is None and find_spec("bpy") is not None:
        return [sys.executable, "-P", WORKER_SCRIPT]  # -P keeps the script's neighbours from shadowing other modules
    if blender is not None:
        program = shutil.which(str(blender.absolute())) or shutil.which(str(blender))
        if program is None:
            raise UserError(f"{blender} is not a program. Give the path of Blender's executable, 4.2 or later.")
    else:
        program = shutil.which("blender") or shutil.which(MACOS_BLENDER)
        if program is None:
            raise UserError(
                "This needs Blender, but there is no `blender` on the PATH and this Python has no bpy module. "
                "Install Blender 4.2 or later and give its executable with --blender PATH, "
                "or use Python 3.11 or 3.13 and run `pip install bpy`."
            )
    options = ["--background", "--factory-startup", "--disable-autoexec", "--python-exit-code", "1"]
    return [program, *options, "--python", WORKER_SCRIPT, "--"]

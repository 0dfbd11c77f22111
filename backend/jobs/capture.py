"""The `capture` job, and the functions that run a task in a background Blender.

This module imports neither torch nor bpy, because both the add-on and the backend use it.
"""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ...datasets.errors import Hint, Message, UserError
from ..config.capture import CaptureSettings, Shard
from ..io.output_dir import folder_names
from ..protocol.worker import TASK_ID, Worker
from ..runtime.events import Job, Notice
from ..runtime.processes import find_installed_blender, resolve_blender_path, venv_program

WORKER_SCRIPT = Path(__file__).parents[2] / "addon" / "worker_script.py"
OLDEST_BLENDER = (4, 2)


def capture(
    scene: Path,
    out: Path,
    settings: CaptureSettings,
    blender: Path | None = None,
    overwrite: bool = False,
    shard: str | None = None,
) -> Job[Path]:
    """Render a .blend file or a model to a dataset in `out`, or resume the capture that is there."""
    paths = {"scene": scene.absolute(), "out": out.absolute()}
    options = {"settings": asdict(settings), "overwrite": overwrite, "shard": asdict(Shard.parse(shard))}
    yield from run_in_blender({"task": "capture", **paths, **options}, blender)
    return out


def capture_many(
    scenes: Sequence[Path],
    out: Path,
    settings: CaptureSettings,
    blender: Path | None = None,
    overwrite: bool = False,
    shard: str | None = None,
) -> Job[Path]:
    """Capture each scene to a folder in `out`. Each has its own Blender process, so a crash loses only that scene."""
    if not scenes:
        raise UserError("No scene is given.", "Name at least one file to capture.")
    # A bad shard or a missing Blender would fail every scene, so each is reported once, here.
    Shard.parse(shard)
    blender_command(blender)
    names, failures = folder_names(scenes, "scenes", lambda scene: scene.stem), []
    for number, (scene, name) in enumerate(names.items(), 1):
        yield Notice(f"Scene {number} of {len(names)}: {scene}")
        try:
            yield from capture(scene, out / name, settings, blender, overwrite, shard)
        except UserError as error:
            failures.append(f"  {scene}: {error}")
            yield Notice(Message(f"Failed: {error.cause}", *error.hints))
    if failures:
        others = f" The others are in {out}." if len(failures) < len(names) else ""
        raise UserError("\n".join([f"{len(failures)} of {len(names)} scenes failed.{others}", *failures]))
    return out


def run_in_blender(task: dict[str, Any], blender: Path | None) -> Job[dict[str, Any]]:
    """Run `task` in a background Blender, and yield its events. Closing the generator kills that Blender."""
    with TemporaryDirectory(prefix="nerfsmith-") as folder:
        worker = start_blender(task, blender, Path(folder))
        try:
            return (yield from worker.follow(TASK_ID))
        finally:
            worker.kill()


def start_blender(task: dict[str, Any], blender: Path | None, folder: Path) -> Worker:
    """Start a background Blender, and send it `task`. `folder` receives its events and its log."""
    # Blender's own temporary files go in `folder` too, because a stopped worker cannot clear them away.
    worker = Worker(blender_command(blender), folder, os.environ | {"TMPDIR": str(folder), "TEMP": str(folder)})
    worker.send(json.dumps(task, default=str) + "\n")
    return worker


def bpy_python() -> str | None:
    """Return this Python if it has the bpy module, or else the one that tools/quickstart.py installs bpy for."""
    if getattr(find_spec("bpy"), "origin", None):  # type stubs alone are a namespace package, which has no origin
        return sys.executable
    environment = Path(sys.prefix, "blender")
    python = venv_program(environment, "python")
    has_bpy = any(any(environment.glob(f"{lib}/site-packages/bpy")) for lib in ("lib/python*", "Lib"))
    return str(python) if has_bpy and python.exists() else None


def blender_command(blender: Path | None) -> list[str | Path]:
    """Return the command line that starts a worker.

    It uses `blender` if that is given, or else a bpy module, or else an installed Blender.
    """
    if blender is None and (python := bpy_python()):
        return [python, "-P", WORKER_SCRIPT]  # -P stops files beside the script from shadowing other modules
    if blender is not None:
        program = resolve_blender_path(blender)
        if program is None:
            raise UserError(f"{blender} is not a program.", "Give the path of Blender's executable, 4.2 or later.")
    else:
        program = find_installed_blender()
        if program is None:
            raise UserError(
                "This needs Blender, but there is no `blender` on the PATH and this Python has no bpy module.",
                Hint(
                    "Install Blender 4.2 or later and give its executable with {blender} PATH, "
                    "or use Python 3.13 or 3.11 and run `pip install bpy`."
                ),
            )
    options = ["--background", "--factory-startup", "--disable-autoexec", "--python-exit-code", "1"]
    return [program, *options, "--python", WORKER_SCRIPT, "--"]

"""Inside a background Blender: read one task from stdin, do it, and append its events to a file."""

import json
import os
import sys
import threading
from pathlib import Path
from typing import Any, NoReturn

import bpy

from ..backend.capture import TASK_ID
from ..backend.capture_settings import CaptureSettings
from ..backend.events import Event, Failed, Finished, Job, encode_event
from ..datasets.errors import UserError
from .capture.job import capture_file
from .demo.jobs import add_demo_results, save_demo_scene

OLDEST_BLENDER = (4, 2, 0)


def main(events: Path) -> NoReturn:
    writing = threading.RLock()

    def emit(event: Event) -> None:
        with writing, events.open("a", encoding="utf-8") as file:
            file.write(encode_event(TASK_ID, event))

    def end(event: Finished | Failed) -> NoReturn:
        with writing:  # no event may follow this one
            emit(event)
            os._exit(0)  # works from either thread, even in the middle of a render

    def stop_when_told() -> None:
        os.read(sys.stdin.fileno(), 1)  # a Stop request, or the end of the pipe when the parent is gone
        end(Finished(stopped=True))

    # Unbuffered, so that a Stop sent right behind the task is left in the pipe.
    job = _job(json.loads(os.fdopen(sys.stdin.fileno(), "rb", buffering=0, closefd=False).readline()))
    threading.Thread(target=stop_when_told, daemon=True).start()
    try:
        while True:
            emit(next(job))
    except StopIteration:
        end(Finished())
    except UserError as error:
        end(Failed(str(error)))


def _job(task: dict[str, Any]) -> Job[None]:
    if bpy.app.version < OLDEST_BLENDER:
        raise UserError(f"Blender {bpy.app.version_string} is too old. Use 4.2 or later.")
    match task["task"]:
        case "capture":
            settings = CaptureSettings(**task["settings"])
            yield from capture_file(Path(task["scene"]), Path(task["out"]), settings, task["overwrite"])
        case "demo scene":
            save_demo_scene(Path(task["scene"]))
        case "demo results":
            add_demo_results(Path(task["scene"]), Path(task["views"]), Path(task["mesh"]), task["preset"])
        case unknown:
            raise ValueError(f"unknown task {unknown!r}")

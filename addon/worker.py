"""The background Blender's main loop: read one task from stdin, run it, and append its events to a file."""

import json
import os
import threading
import traceback
from pathlib import Path
from typing import Any, NoReturn

import bpy

from ..backend.config.capture import CaptureSettings, Shard
from ..backend.jobs.capture import OLDEST_BLENDER
from ..backend.protocol.worker import TASK_ID
from ..backend.runtime.events import Event, Failed, Finished, Job, encode_event
from ..backend.runtime.processes import take_stdin
from ..datasets.errors import UserError
from .capture.job import capture_file, capture_snapshot
from .demo.jobs import add_demo_results, save_demo_scene


def main(events: Path) -> NoReturn:
    events_lock, stdin = threading.RLock(), take_stdin()

    def emit(event: Event) -> None:
        with events_lock, events.open("a", encoding="utf-8") as file:
            file.write(encode_event(TASK_ID, event))

    def end(event: Finished | Failed) -> NoReturn:
        with events_lock:  # no event may follow this one
            emit(event)
            os._exit(0)  # this works from either thread, even in the middle of a render

    def watch_for_stop() -> None:
        stdin.read(1)  # this returns on a Stop request, or when the parent exits and the pipe closes
        end(Finished(stopped=True))

    job = _job(json.loads(stdin.readline()))
    threading.Thread(target=watch_for_stop, daemon=True).start()
    try:
        while True:
            emit(next(job))
    except StopIteration as done:
        end(Finished(done.value))
    except UserError as error:
        end(Failed(error.message))
    except Exception as error:  # Blender's output on exit would hide an uncaught error
        traceback.print_exc()
        end(Failed(f"Blender {bpy.app.version_string} met an error that nerfsmith did not expect: {error!r}."))


def _job(task: dict[str, Any]) -> Job[dict[str, Any]]:
    if bpy.app.version < OLDEST_BLENDER:
        raise UserError(f"Blender {bpy.app.version_string} is too old.", "Use 4.2 or later.")
    match task["task"]:
        case "capture":
            settings, shard = CaptureSettings(**task["settings"]), Shard(**task["shard"])
            return (yield from capture_file(Path(task["scene"]), Path(task["out"]), settings, task["overwrite"], shard))
        case "capture snapshot":
            return (yield from capture_snapshot(Path(task["out"]), task["run_scripts"]))
        case "demo scene":
            save_demo_scene(Path(task["scene"]))
        case "demo results":
            add_demo_results(Path(task["scene"]), Path(task["views"]), Path(task["mesh"]), task["preset"])
        case unknown:
            raise ValueError(f"unknown task {unknown!r}")
    return {}

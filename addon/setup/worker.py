"""The set-up's worker process: read one task from stdin, run it, and append its events to a file.

It runs in Blender's Python, but outside Blender.
"""

import json
import threading
from contextlib import closing
from pathlib import Path
from typing import Any

from ...backend.protocol.worker import TASK_ID
from ...backend.runtime.errors import system_error_context
from ...backend.runtime.events import Event, Failed, Finished, Job, Progress, encode_event
from ...backend.runtime.processes import take_stdin
from ...datasets.errors import UserError
from .installing import run_doctor, set_up
from .tools import ProgressStage


def main(events: Path) -> None:
    def emit(event: Event) -> None:
        with events.open("a", encoding="utf-8") as file:
            file.write(encode_event(TASK_ID, event))

    stdin = take_stdin()
    task = json.loads(stdin.readline())
    stdin_watcher = threading.Thread(target=stdin.read, daemon=True)  # it ends if Blender cancels, quits or crashes
    stdin_watcher.start()
    max_fraction = 0.0
    try:
        with system_error_context(), closing(_job(task, events.parent)) as job:
            while stdin_watcher.is_alive():
                event = next(job)
                if isinstance(event, Progress):
                    max_fraction = max(max_fraction, event.fraction)  # the bar must never move backwards
                    event = Progress(event.stage, max_fraction)
                emit(event)
        emit(Finished(stopped=True))
    except StopIteration as done:
        emit(Finished(done.value))
    except UserError as error:
        emit(Failed(error.message))


def _job(task: dict[str, Any], folder: Path) -> Job[dict[str, Any]]:
    if "program" in task:
        return run_doctor(Path(task["program"]), folder, task["blender"], ProgressStage("Checking", 0.0, 1.0))
    return set_up(Path(task["environment"]), task["gpu"], task["afresh"], task["blender"])

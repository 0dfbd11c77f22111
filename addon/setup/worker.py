"""Outside Blender, in its Python: read one task from stdin, do it, and append its events to a file."""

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
from .installing import examine, set_up
from .tools import Stage


def main(events: Path) -> None:
    def emit(event: Event) -> None:
        with events.open("a", encoding="utf-8") as file:
            file.write(encode_event(TASK_ID, event))

    stdin = take_stdin()
    task = json.loads(stdin.readline())
    wanted = threading.Thread(target=stdin.read, daemon=True)  # ends when Blender cancels, quits or crashes
    wanted.start()
    reached = 0.0
    try:
        with system_error_context(), closing(_job(task, events.parent)) as job:
            while wanted.is_alive():
                event = next(job)
                if isinstance(event, Progress):
                    reached = max(reached, event.fraction)  # estimates waver, and a bar must not
                    event = Progress(event.stage, reached)
                emit(event)
        emit(Finished(stopped=True))
    except StopIteration as done:
        emit(Finished(done.value))
    except UserError as error:
        emit(Failed(error.message))


def _job(task: dict[str, Any], folder: Path) -> Job[dict[str, Any]]:
    if "program" in task:
        return examine(Path(task["program"]), folder, task["blender"], Stage("Checking", 0.0, 1.0))
    return set_up(Path(task["environment"]), task["gpu"], task["afresh"], task["blender"])

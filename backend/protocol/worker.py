"""A worker process: requests go to its stdin, events come back through a file, and its output goes to a log.

A file can be read without blocking on every platform, so the panel follows a worker with no thread.
Standard library only: the add-on imports this.
"""

import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from ...datasets.errors import UserError
from ..runtime.events import Event, Failed, Finished, Job, Notice, Progress, decode_event
from ..runtime.processes import NO_WINDOW

TASK_ID = 0  # of the request of a worker that does one task and exits
POLL_SECONDS = 0.05
LOG_TAIL_BYTES = 1000
KILLED = -9


class Worker:
    """Runs `command --events FILE`, with that file and the log in `folder`. The worker exits when its stdin closes."""

    def __init__(self, command: Sequence[str | Path], folder: Path, env: Mapping[str, str] | None = None) -> None:
        self.program = command[0]
        self.log = folder / "log.txt"
        self._events = folder / "events.jsonl"
        self._events.write_bytes(b"")
        self._bytes_read = 0
        try:
            with self.log.open("wb") as log:
                self.process = subprocess.Popen(
                    [*command, "--events", self._events],
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env=env,
                    start_new_session=True,  # Ctrl-C is for the parent, which decides how the worker ends
                    creationflags=NO_WINDOW,
                )
        except OSError as error:
            raise UserError(f"Cannot start {self.program}: {error.strerror}. Check the path.") from error

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def send(self, line: str) -> None:
        assert self.process.stdin is not None
        with suppress(OSError, ValueError):  # `poll` reports a dead or dismissed worker, with its log
            self.process.stdin.write(line.encode())
            self.process.stdin.flush()

    def poll(self, request_id: int) -> list[Event]:
        """The request's new events, without waiting. If the worker died before it answered, the last is a Failed."""
        alive = self.alive  # asked first, so that whatever it wrote before it died is read below
        events = self._events_of(request_id)
        if not alive and not any(isinstance(event, Finished | Failed) for event in events):
            events.append(Failed(self._crash_message()))
        return events

    def follow(self, request_id: int) -> Job[dict[str, Any]]:
        """Wait for the request as a job in this process."""
        while True:
            for event in self.poll(request_id):
                if isinstance(event, Failed):
                    raise UserError(event.message)
                if isinstance(event, Finished):
                    return event.result
                if isinstance(event, Notice | Progress):
                    yield event
            time.sleep(POLL_SECONDS)

    def dismiss(self) -> None:
        """Let the worker save and exit in its own time."""
        assert self.process.stdin is not None
        with suppress(OSError):
            self.process.stdin.close()

    def kill(self) -> None:
        self.dismiss()
        self.process.kill()
        self.process.wait()

    def _events_of(self, request_id: int) -> list[Event]:
        return [event for owner, event in self._new_events() if owner == request_id]

    def _new_events(self) -> list[tuple[int, Event]]:
        events = []
        with suppress(FileNotFoundError), self._events.open("rb") as file:  # a cleaner of old files may have been by
            file.seek(self._bytes_read)
            for line in takewhile(lambda line: line.endswith(b"\n"), file):
                self._bytes_read += len(line)
                with suppress(AttributeError, KeyError, TypeError, ValueError):  # stray text is not an event
                    events.append(decode_event(line))
        return events

    def _crash_message(self) -> str:
        last_lines = []
        with suppress(FileNotFoundError), self.log.open("rb") as log:
            log.seek(max(0, self.log.stat().st_size - LOG_TAIL_BYTES))
            last_lines = log.read().decode(errors="replace").strip().splitlines()[-3:]
        said = " It last said:\n" + "\n".join(last_lines) if last_lines else ""
        code = self.process.returncode
        guess = " The system may have run out of memory." if code == KILLED else ""
        return f"{self.program} ended early with exit code {code}.{guess}{said}"

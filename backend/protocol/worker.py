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

TASK_ID = 0  # the request id for a worker that does one task and exits
POLL_SECONDS = 0.05
LOG_TAIL_BYTES = 1000
SIGKILL_EXIT_CODE = -9


class Worker:
    """A process started as `command --events FILE`, with that file and its log in `folder`.

    The command is expected to exit when its stdin closes.
    """

    def __init__(self, command: Sequence[str | Path], folder: Path, env: Mapping[str, str] | None = None) -> None:
        self.program = command[0]
        self.log = folder / "log.txt"
        self._events_file = folder / "events.jsonl"
        self._events_file.write_bytes(b"")
        self._bytes_read = 0
        try:
            with self.log.open("wb") as log:
                self.process = subprocess.Popen(
                    [*command, "--events", self._events_file],
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    env=env,
                    start_new_session=True,  # Ctrl-C is for the parent, which decides how the worker ends
                    creationflags=NO_WINDOW,
                )
        except OSError as error:
            raise UserError(f"Cannot start {self.program}: {error.strerror}.", "Check the path.") from error

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def send(self, line: str) -> None:
        assert self.process.stdin is not None
        with suppress(OSError, ValueError):  # `poll` reports a dead or dismissed worker, with its log
            self.process.stdin.write(line.encode())
            self.process.stdin.flush()

    def poll(self, request_id: int) -> list[Event]:
        """Return a request's new events, without waiting. If the worker died before answering, the last is Failed."""
        alive = self.alive  # checking this first ensures that all of a dead worker's events are read below
        events = self._take_events(request_id)
        if not alive and not any(isinstance(event, Finished | Failed) for event in events):
            events.append(Failed(self._crash_message()))
        return events

    def follow(self, request_id: int) -> Job[dict[str, Any]]:
        """Wait for a request as a local job, which yields its events and then returns its result or raises."""
        while True:
            for event in self.poll(request_id):
                if isinstance(event, Failed):
                    raise UserError(event.message)
                if isinstance(event, Finished):
                    return event.result
                if isinstance(event, Notice | Progress):
                    yield event
            time.sleep(POLL_SECONDS)

    def request_exit(self) -> None:
        """Close the worker's stdin, which asks it to save and exit. This does not wait for it."""
        assert self.process.stdin is not None
        with suppress(OSError):
            self.process.stdin.close()

    def kill(self) -> None:
        self.request_exit()
        self.process.kill()
        self.process.wait()

    def _take_events(self, request_id: int) -> list[Event]:
        return [event for event_request_id, event in self._read_new_events() if event_request_id == request_id]

    def _read_new_events(self) -> list[tuple[int, Event]]:
        """Read the complete lines that were added since the last call, as pairs of a request id and an event."""
        events = []
        # The system's clean-up of old temp files may have removed the file.
        with suppress(FileNotFoundError), self._events_file.open("rb") as file:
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
        log_tail = " It last said:\n" + "\n".join(last_lines) if last_lines else ""
        code = self.process.returncode
        likely_cause = " The system may have run out of memory." if code == SIGKILL_EXIT_CODE else ""
        return f"{self.program} ended early with exit code {code}.{likely_cause}{log_tail}"

"""A worker process: requests go to its stdin, events come back through a file, and its output goes to a log.

A file can be read without blocking on every platform, so the panel follows a worker with no thread.
Standard library only: the add-on imports this.
"""

import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..datasets.errors import UserError
from .events import Event, Failed, Finished, Job, decode_event

POLL_SECONDS = 0.05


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
                    creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
                )
        except OSError as error:
            raise UserError(f"Cannot start {self.program}: {error.strerror}. Check the path.") from error

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def send(self, line: str) -> None:
        assert self.process.stdin is not None
        with suppress(OSError):  # `poll` reports a dead worker, with its log
            self.process.stdin.write(line.encode())
            self.process.stdin.flush()

    def poll(self, request_id: int) -> list[Event]:
        """The request's new events, without waiting. If the worker died before it answered, the last is a Failed."""
        alive = self.alive  # asked first, so that whatever it wrote before it died is read below
        with self._events.open("rb") as file:
            file.seek(self._bytes_read)
            lines = [line for line in file if line.endswith(b"\n")]
        self._bytes_read += sum(map(len, lines))
        events = [event for owner, event in map(decode_event, lines) if owner == request_id]
        if not alive and not any(isinstance(event, Finished | Failed) for event in events):
            events.append(Failed(self._obituary()))
        return events

    def follow(self, request_id: int) -> Job[dict[str, Any]]:
        """Wait for the request as a job in this process."""
        while True:
            for event in self.poll(request_id):
                if isinstance(event, Failed):
                    raise UserError(event.message)
                if isinstance(event, Finished):
                    return event.result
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

    def _obituary(self) -> str:
        last_lines = self.log.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-3:]
        said = " It last said:\n" + "\n".join(last_lines) if last_lines else ""
        return f"{self.program} ended early with exit code {self.process.returncode}.{said}"

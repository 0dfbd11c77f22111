"""The add-on's client for `nerfsmith serve`, which can have many requests open at once. Standard library only."""

import time
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from threading import RLock

from ..runtime.events import Event, Failed, Finished
from .requests import Hello, Pause, Request, Stop, encode_request
from .worker import Worker

HELLO_ID = 0
STUCK_AFTER_SECONDS = 60.0  # this is long because a first start compiles kernels, and sends no events meanwhile


class Client(Worker):
    """A server process and its open requests. It has a lock, as Blender's UI thread and render thread both use it."""

    def __init__(self, program: Path, folder: Path, env: Mapping[str, str]) -> None:
        super().__init__([program, "serve"], folder, env)
        self.folder = folder
        self.last_event_time = time.monotonic()
        self._lock = RLock()
        self._request_ids = count(HELLO_ID + 1)
        self._unpolled_events: dict[int, list[Event]] = {}  # this has the id of every open request as a key
        # Lines wait here until the server answers Hello, because writing to a full pipe would freeze Blender.
        # The list is then replaced by None.
        self._unsent_lines: list[str] | None = []
        self._fatal_error: Failed | None = None  # once this is set, it is the answer to every request
        self._paused_id: int | None = None
        super().send(encode_request(HELLO_ID, Hello()))

    @property
    def usable(self) -> bool:
        return self.alive and self._fatal_error is None

    @property
    def seems_stuck(self) -> bool:
        """Whether the server has been silent for a long time, although a request that is not paused is open."""
        return self._awaiting_answer and self.usable and time.monotonic() - self.last_event_time > STUCK_AFTER_SECONDS

    @property
    def _awaiting_answer(self) -> bool:
        return bool(self._unpolled_events.keys() - {self._paused_id})

    def send_request(self, request: Request) -> int:
        """Send a request and return its id for `poll`. It is open until it is abandoned or its last event is polled."""
        with self._lock:
            if not self._awaiting_answer:
                self.last_event_time = time.monotonic()  # an idle server's silence does not count as being stuck
            request_id = next(self._request_ids)
            self._unpolled_events[request_id] = []
            self.send(encode_request(request_id, request))
            return request_id

    def abandon(self, request_id: int) -> None:
        """Stop a request, and discard its remaining events."""
        with self._lock:
            del self._unpolled_events[request_id]
            self.send(encode_request(request_id, Stop(request_id)))

    def pause(self, request_id: int, paused: bool) -> None:
        self._paused_id, self.last_event_time = request_id if paused else None, time.monotonic()
        self.send(encode_request(request_id, Pause(request_id, paused)))

    def kill(self) -> None:
        self._fatal_error = Failed(
            "The backend was ended. A run keeps its last checkpoint, and can be trained further."
        )
        super().kill()

    def send(self, line: str) -> None:
        with self._lock:
            if self._unsent_lines is None:
                super().send(line)
            else:
                self._unsent_lines.append(line)

    def poll(self, request_id: int) -> list[Event]:
        with self._lock:
            events = super().poll(request_id)
            if any(isinstance(event, Finished | Failed) for event in events):
                del self._unpolled_events[request_id]
            return events

    def _take_events(self, request_id: int) -> list[Event]:
        for event_request_id, event in self._read_new_events():
            self.last_event_time = time.monotonic()
            if event_request_id == HELLO_ID:
                self._finish_handshake(event)
            elif event_request_id in self._unpolled_events:
                self._unpolled_events[event_request_id].append(event)
        if self._fatal_error:
            return [self._fatal_error]
        events, self._unpolled_events[request_id] = self._unpolled_events[request_id], []
        return events

    def _finish_handshake(self, answer: Event) -> None:
        if isinstance(answer, Failed):
            self._fatal_error = answer
            self.request_exit()
        else:
            lines, self._unsent_lines = self._unsent_lines or [], None
            self.send("".join(lines))

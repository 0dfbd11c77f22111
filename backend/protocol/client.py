"""The add-on's end of `nerfsmith serve`, with many requests open at once. Standard library only."""

import time
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from threading import RLock

from ..runtime.events import Event, Failed, Finished
from .requests import Hello, Pause, Request, Stop, encode_request
from .worker import Worker

HELLO_ID = 0
PATIENCE_SECONDS = 60.0  # a first start compiles kernels, in silence


class Client(Worker):
    """Blender's interface and its render job both use this, each from its own thread."""

    def __init__(self, program: Path, folder: Path, env: Mapping[str, str]) -> None:
        super().__init__([program, "serve"], folder, env)
        self.folder = folder
        self.last_heard = time.monotonic()
        self._lock = RLock()
        self._request_ids = count(HELLO_ID + 1)
        self._mail: dict[int, list[Event]] = {}
        # Held back until the server reads, because writing to a full pipe would freeze Blender.
        self._held: list[str] | None = []
        self._refusal: Failed | None = None
        self._paused_id: int | None = None
        super().send(encode_request(HELLO_ID, Hello()))

    @property
    def usable(self) -> bool:
        return self.alive and self._refusal is None

    @property
    def seems_stuck(self) -> bool:
        return self._owes_an_answer and self.usable and time.monotonic() - self.last_heard > PATIENCE_SECONDS

    @property
    def _owes_an_answer(self) -> bool:
        return bool(self._mail.keys() - {self._paused_id})

    def ask(self, request: Request) -> int:
        """The id to poll for. The request stays open until its last event is polled, or it is abandoned."""
        with self._lock:
            if not self._owes_an_answer:
                self.last_heard = time.monotonic()  # it had no reason to speak until now
            request_id = next(self._request_ids)
            self._mail[request_id] = []
            self.send(encode_request(request_id, request))
            return request_id

    def abandon(self, request_id: int) -> None:
        with self._lock:
            del self._mail[request_id]
            self.send(encode_request(request_id, Stop(request_id)))

    def pause(self, request_id: int, paused: bool) -> None:
        self._paused_id, self.last_heard = request_id if paused else None, time.monotonic()
        self.send(encode_request(request_id, Pause(request_id, paused)))

    def kill(self) -> None:
        self._refusal = Failed("The backend was ended. A run keeps its last checkpoint, and can be trained further.")
        super().kill()

    def send(self, line: str) -> None:
        with self._lock:
            if self._held is None:
                super().send(line)
            else:
                self._held.append(line)

    def poll(self, request_id: int) -> list[Event]:
        with self._lock:
            events = super().poll(request_id)
            if any(isinstance(event, Finished | Failed) for event in events):
                del self._mail[request_id]
            return events

    def _events_of(self, request_id: int) -> list[Event]:
        for owner, event in self._new_events():
            self.last_heard = time.monotonic()
            if owner == HELLO_ID:
                self._greeted(event)
            elif owner in self._mail:
                self._mail[owner].append(event)
        if self._refusal:
            return [self._refusal]
        events, self._mail[request_id] = self._mail[request_id], []
        return events

    def _greeted(self, answer: Event) -> None:
        if isinstance(answer, Failed):
            self._refusal = answer
            self.dismiss()
        else:
            held, self._held = self._held or [], None
            self.send("".join(held))

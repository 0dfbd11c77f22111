"""The requests that wait for the server. One thread reads them in, and the main one takes the most urgent."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from threading import Condition

from pydantic import TypeAdapter

from ...datasets.errors import UserError
from ..protocol.requests import PROTOCOL_VERSION, WIRE_NAMES, Pause, RenderViewport, Request, Stop, Train, TrainFurther
from ..runtime.events import Failed

READERS: dict[str, TypeAdapter[Request]] = {name: TypeAdapter(kind) for kind, name in WIRE_NAMES.items()}
NO_ID = -1  # answers a line that is too broken to have an id
# Requests are ranked by the seconds that they may take. Jobs come after a viewport's first frames and before its last.
JOB_RANK = 2.0


@dataclass(eq=False)
class QueuedRequest:
    id: int
    request: Request | Failed
    stopped: bool = False
    paused: bool = False

    @property
    def rank(self) -> float:
        if not isinstance(self.request, RenderViewport):
            return JOB_RANK
        return 0 if self.stopped else self.request.seconds or JOB_RANK  # a replaced look is answered at once

    @property
    def trains(self) -> bool:
        return isinstance(self.request, Train | TrainFurther)


class RequestQueue:
    def __init__(self) -> None:
        self.closed = False
        self._waiting: list[QueuedRequest] = []
        self._running: list[QueuedRequest] = []
        self._changed = Condition()

    def listen(self, lines: Iterable[bytes]) -> None:
        try:
            for line in filter(bytes.strip, lines):
                self._receive(QueuedRequest(*_decode(line)))
        finally:
            with self._changed:
                self.closed = True
                self._changed.notify_all()

    def take(self, up_to: float = math.inf, wait: float | None = 0) -> QueuedRequest | None:
        """The most urgent request of a rank up to this, if one is there or comes within `wait` seconds."""
        with self._changed:
            self._changed.wait_for(lambda: self.closed or self._first(up_to), wait)
            if queued := self._first(up_to):
                self._waiting.remove(queued)
                self._running.append(queued)
            return queued

    def done(self, queued: QueuedRequest) -> None:
        with self._changed:
            self._running.remove(queued)

    def should_stop(self, queued: QueuedRequest) -> bool:
        """A viewport's long refinement gives way to training and all that is more urgent, and is asked for again."""
        with self._changed:
            first = self._first(math.inf)
            urgent = any(running.trains and not running.paused for running in self._running)
            gives_way = queued.rank > JOB_RANK and (urgent or (first is not None and first.rank < queued.rank))
            return self.closed or queued.stopped or gives_way

    def _first(self, up_to: float) -> QueuedRequest | None:
        """Training never starts inside another request, and jobs that were sent after it wait with it."""
        ready, blocked = [], False
        for queued in self._waiting:
            blocked |= queued.trains and any(running.rank <= JOB_RANK for running in self._running)
            if queued.rank <= up_to and (isinstance(queued.request, RenderViewport) or not blocked):
                ready.append(queued)
        return min(ready, key=lambda queued: queued.rank, default=None)

    def _receive(self, new: QueuedRequest) -> None:
        with self._changed:
            for queued in self._waiting + self._running:
                match new.request, queued.request:
                    case Stop(target), _ if target == queued.id:
                        queued.stopped, queued.paused = True, False
                    case Pause(target, paused), _ if target == queued.id:
                        queued.paused = paused
                    case RenderViewport(out=out), RenderViewport(out=earlier) if out == earlier:
                        queued.stopped = True
            if not isinstance(new.request, Stop | Pause):
                self._waiting.append(new)
            self._changed.notify_all()


def _decode(line: bytes) -> tuple[int, Request | Failed]:
    request_id = NO_ID
    try:
        envelope = json.loads(line)
        request_id = int(envelope["id"])
        if envelope["version"] != PROTOCOL_VERSION:
            raise UserError(
                f"The add-on speaks protocol {envelope['version']} and this backend speaks {PROTOCOL_VERSION}. "
                "Install the same version of both."
            )
        return request_id, READERS[envelope["request"]].validate_python(envelope["arguments"])
    except UserError as error:
        return request_id, Failed(error.message)
    except (KeyError, TypeError, ValueError) as error:
        return request_id, Failed(f"The request was not understood ({type(error).__name__}: {error}).")

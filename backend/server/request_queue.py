"""The server's queue of requests. One thread reads them in, and the main thread takes the quickest first.

Each request has a cost, which is the seconds that it may take. Requests of equal cost are taken in order of arrival.
"""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from threading import Condition

from pydantic import TypeAdapter

from ...datasets.errors import UserError
from ..protocol.requests import PROTOCOL_VERSION, WIRE_NAMES, Pause, RenderViewport, Request, Stop, Train, TrainFurther
from ..runtime.events import Failed

REQUEST_PARSERS: dict[str, TypeAdapter[Request]] = {name: TypeAdapter(kind) for kind, name in WIRE_NAMES.items()}
NO_ID = -1  # the id in the answer to a line that is too broken to have one
# This is the cost of every request with no time limit. It puts jobs after a viewport's quick first frames, and before
# its slow final one.
JOB_COST = 2.0


@dataclass(eq=False)
class QueuedRequest:
    id: int
    request: Request | Failed  # a line that cannot be decoded is queued as its own answer
    stopped: bool = False
    paused: bool = False

    @property
    def cost(self) -> float:
        if not isinstance(self.request, RenderViewport):
            return JOB_COST
        # A frame that was stopped or replaced needs no rendering, so it is answered at once.
        return 0 if self.stopped else self.request.seconds or JOB_COST

    @property
    def is_training(self) -> bool:
        return isinstance(self.request, Train | TrainFurther)


class RequestQueue:
    def __init__(self) -> None:
        self.closed = False
        self._waiting: list[QueuedRequest] = []
        self._running: list[QueuedRequest] = []  # one request may run between the steps of another
        self._condition = Condition()

    def read_requests(self, lines: Iterable[bytes]) -> None:
        """Queue a request for each line, and close the queue when the lines end."""
        try:
            for line in filter(bytes.strip, lines):
                self._receive(QueuedRequest(*_decode(line)))
        finally:
            self.close()

    def close(self) -> None:
        """Make every request end early. Training saves first."""
        with self._condition:
            self.closed = True
            self._condition.notify_all()

    def take(self, max_cost: float = math.inf, wait: float | None = 0) -> QueuedRequest | None:
        """Mark the cheapest request up to `max_cost` as running, and return it.

        Returns None if none comes within `wait` seconds. With `wait=None`, this waits until the queue is closed.
        """
        with self._condition:
            self._condition.wait_for(lambda: self.closed or self._next_request(max_cost), wait)
            if queued := self._next_request(max_cost):
                self._waiting.remove(queued)
                self._running.append(queued)
            return queued

    def mark_done(self, queued: QueuedRequest) -> None:
        with self._condition:
            self._running.remove(queued)

    def should_stop(self, queued: QueuedRequest) -> bool:
        """Return whether a request should end early.

        A slow viewport frame is pre-empted by training and by any cheaper request. The add-on then asks for it again.
        """
        with self._condition:
            upcoming = self._next_request(math.inf)
            training_is_active = any(running.is_training and not running.paused for running in self._running)
            cheaper_is_waiting = upcoming is not None and upcoming.cost < queued.cost
            is_preempted = queued.cost > JOB_COST and (training_is_active or cheaper_is_waiting)
            return self.closed or queued.stopped or is_preempted

    def _next_request(self, max_cost: float) -> QueuedRequest | None:
        """Return the cheapest waiting request that may start.

        Training never starts inside another request. While it waits, so do the jobs that were sent after it.
        """
        ready, blocked = [], False
        for queued in self._waiting:
            blocked |= queued.is_training and any(running.cost <= JOB_COST for running in self._running)
            if queued.cost <= max_cost and (isinstance(queued.request, RenderViewport) or not blocked):
                ready.append(queued)
        return min(ready, key=lambda queued: queued.cost, default=None)

    def _receive(self, new: QueuedRequest) -> None:
        """Apply a `Stop` or `Pause`, or queue any other request. A frame stops earlier ones with the same `out`."""
        with self._condition:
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
            self._condition.notify_all()


def _decode(line: bytes) -> tuple[int, Request | Failed]:
    request_id = NO_ID
    try:
        envelope = json.loads(line)
        request_id = int(envelope["id"])
        if envelope["version"] != PROTOCOL_VERSION:
            raise UserError(
                f"The add-on speaks protocol {envelope['version']} and this backend speaks {PROTOCOL_VERSION}.",
                "Install the same version of both.",
            )
        return request_id, REQUEST_PARSERS[envelope["request"]].validate_python(envelope["arguments"])
    except UserError as error:
        return request_id, Failed(error.message)
    except (KeyError, OverflowError, TypeError, ValueError) as error:
        return request_id, Failed(f"The request was not understood ({type(error).__name__}: {error}).")

"""The requests that wait for the server. One thread reads them in, and the main one takes the most urgent."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass
from threading import Condition
from typing import get_args

from pydantic import TypeAdapter

from ...datasets.errors import UserError
from ..protocol.requests import PROTOCOL_VERSION, Look, Pause, Request, Stop, Train, TrainFurther
from ..runtime.events import Failed

READERS = {kind.__name__: TypeAdapter(kind) for kind in get_args(Request)}
NO_ID = -1  # answers a line that is too broken to have an id
# Requests are ranked by the seconds that they may take. Jobs come after a viewport's first frames and before its last.
JOB_RANK = 2.0


@dataclass(eq=False)
class Ticket:
    id: int
    request: Request | Failed
    stopped: bool = False
    paused: bool = False

    @property
    def rank(self) -> float:
        if not isinstance(self.request, Look):
            return JOB_RANK
        return 0 if self.stopped else self.request.seconds or JOB_RANK  # a replaced look is answered at once

    @property
    def trains(self) -> bool:
        return isinstance(self.request, Train | TrainFurther)


class Inbox:
    def __init__(self) -> None:
        self.closed = False
        self._waiting: list[Ticket] = []
        self._running: list[Ticket] = []
        self._changed = Condition()

    def listen(self, lines: Iterable[bytes]) -> None:
        try:
            for line in filter(bytes.strip, lines):
                self._receive(Ticket(*_decode(line)))
        finally:
            with self._changed:
                self.closed = True
                self._changed.notify_all()

    def take(self, up_to: float = math.inf, wait: float | None = 0) -> Ticket | None:
        """The most urgent request of a rank up to this, if one is there or comes within `wait` seconds."""
        with self._changed:
            self._changed.wait_for(lambda: self.closed or self._first(up_to), wait)
            if ticket := self._first(up_to):
                self._waiting.remove(ticket)
                self._running.append(ticket)
            return ticket

    def done(self, ticket: Ticket) -> None:
        with self._changed:
            self._running.remove(ticket)

    def should_stop(self, ticket: Ticket) -> bool:
        """A viewport's long refinement gives way to training and all that is more urgent, and is asked for again."""
        with self._changed:
            first = self._first(math.inf)
            urgent = any(running.trains and not running.paused for running in self._running)
            gives_way = ticket.rank > JOB_RANK and (urgent or (first is not None and first.rank < ticket.rank))
            return self.closed or ticket.stopped or gives_way

    def _first(self, up_to: float) -> Ticket | None:
        """Training never starts inside another request, and jobs that were sent after it wait with it."""
        ready, blocked = [], False
        for ticket in self._waiting:
            blocked |= ticket.trains and any(running.rank <= JOB_RANK for running in self._running)
            if ticket.rank <= up_to and (isinstance(ticket.request, Look) or not blocked):
                ready.append(ticket)
        return min(ready, key=lambda ticket: ticket.rank, default=None)

    def _receive(self, new: Ticket) -> None:
        with self._changed:
            for ticket in self._waiting + self._running:
                match new.request, ticket.request:
                    case Stop(target), _ if target == ticket.id:
                        ticket.stopped, ticket.paused = True, False
                    case Pause(target, paused), _ if target == ticket.id:
                        ticket.paused = paused
                    case Look(out=out), Look(out=earlier) if out == earlier:
                        ticket.stopped = True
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
        return request_id, Failed(str(error))
    except (KeyError, TypeError, ValueError) as error:
        return request_id, Failed(f"The request was not understood ({type(error).__name__}: {error}).")

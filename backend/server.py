"""`nerfsmith serve`: run the requests on stdin in order, and append their events to a file."""

import json
import queue
import threading
import traceback
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, get_args

import torch
from pydantic import TypeAdapter

from ..datasets.errors import UserError
from . import rendering, training
from .events import Event, Failed, Finished, Job, encode_event
from .exporting.job import export
from .failures import explained_failures
from .messages import PROTOCOL_VERSION, Export, Render, Request, Stop, Train

REQUEST_TYPES = {kind.__name__: kind for kind in get_args(Request)}
NO_ID = -1  # answers a line that is too broken to have an id


class Server:
    def __init__(self, events: Path) -> None:
        self.events = events
        self.waiting: queue.SimpleQueue[tuple[int, Request | Failed] | None] = queue.SimpleQueue()
        self.stopped: set[int] = set()
        self.closed = False

    def serve(self, lines: Iterable[bytes]) -> None:
        """Returns once the lines have ended and any training is saved."""
        threading.Thread(target=self._listen, args=(lines,), daemon=True).start()
        self.events.parent.mkdir(parents=True, exist_ok=True)
        with self.events.open("a", encoding="utf-8", buffering=1) as log:
            while item := self.waiting.get():
                request_id, request = item
                for event in [request] if isinstance(request, Failed) else self._answer(request_id, request):
                    log.write(encode_event(request_id, event))
                torch.cuda.empty_cache()  # Cycles may want the card while this process waits

    def _listen(self, lines: Iterable[bytes]) -> None:
        try:
            for request_id, request in map(_decode, filter(bytes.strip, lines)):
                if isinstance(request, Stop):
                    self.stopped.add(request.target)
                else:
                    self.waiting.put((request_id, request))
        finally:
            self.closed = True
            self.waiting.put(None)

    def _answer(self, request_id: int, request: Request) -> Iterable[Event]:
        def stop_requested() -> bool:
            return self.closed or request_id in self.stopped

        try:
            if stop_requested():
                yield Finished(stopped=True)
                return
            with explained_failures(), closing(_start(request, stop_requested)) as job:
                while isinstance(request, Train) or not stop_requested():  # training stops itself, to save first
                    yield next(job)
            yield Finished(stopped=True)
        except StopIteration as done:
            yield Finished(done.value, stopped=not done.value.get("finished", bool(done.value)))
        except UserError as error:
            yield Failed(str(error))
        except Exception as error:  # one broken request must not end the ones after it
            traceback.print_exc()
            yield Failed(f"The backend failed with {type(error).__name__}: {error}. Its log has the details.")


def _start(request: Request, stop_requested: Callable[[], bool]) -> Job[dict[str, Any]]:
    match request:
        case Train():
            return training.train(request, stop_requested)
        case Render():
            return rendering.render(request)
    assert isinstance(request, Export)
    return export(request)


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
        return request_id, TypeAdapter(REQUEST_TYPES[envelope["request"]]).validate_python(envelope["arguments"])
    except UserError as error:
        return request_id, Failed(str(error))
    except (KeyError, TypeError, ValueError) as error:
        return request_id, Failed(f"The request was not understood ({type(error).__name__}: {error}).")

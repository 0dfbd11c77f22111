"""`nerfsmith serve`: answer the requests on stdin, and append their events to a file.

Jobs run in order. A viewport's frames are rendered between their steps, and so are other jobs during training.
"""

import ctypes
import sys
import threading
import traceback
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ...datasets.errors import UserError
from ..jobs.export.job import export
from ..jobs.render import render
from ..protocol.requests import Export, Hello, Look, Outline, Render, Survey, Train, TrainFurther
from ..render.field_transform import FieldFrame, survey
from ..render.viewport import Viewer
from ..runs.run import Run
from ..runtime.errors import explained_failures
from ..runtime.events import Event, Failed, Finished, Job, encode_event, outcome_of
from .field_cache import Viewers
from .live_training import LiveTraining, resumed
from .request_queue import JOB_RANK, Inbox, Ticket


class Server:
    def __init__(self, events: Path) -> None:
        self.events, self.inbox, self.viewers = events, Inbox(), Viewers()

    def serve(self, lines: Iterable[bytes]) -> None:
        """Returns once the lines have ended and any training is saved."""
        threading.Thread(target=self.inbox.listen, args=(lines,), daemon=True).start()
        self.events.parent.mkdir(parents=True, exist_ok=True)
        while ticket := self.inbox.take(wait=None):
            self._answer(ticket)
            if not isinstance(ticket.request, Look):
                _give_memory_back()

    def _answer(self, ticket: Ticket) -> None:
        try:
            with explained_failures():
                ending = Finished(stopped=True) if self.inbox.should_stop(ticket) else self._run(ticket)
            self._emit(ticket, ending)
        except UserError as error:
            self._emit(ticket, Failed(str(error)))
        except Exception as error:  # one broken request must not end the ones after it
            traceback.print_exc()
            message = f"The backend failed with {type(error).__name__}: {error}. Its log has the details."
            self._emit(ticket, Failed(message))
        finally:
            self.inbox.done(ticket)

    def _run(self, ticket: Ticket) -> Finished | Failed:
        match request := ticket.request:
            case Failed():
                return request
            case Hello():
                return Finished()
            case Survey():
                return Finished(survey(request.dataset))
            case Outline():
                run = Run.open(request.run)
                frame = FieldFrame.of(run.config.space, run.read_cameras())
                return Finished(frame.outline(run.config.settings.preset))
            case Train() | TrainFurther():
                return self._train(ticket, request if isinstance(request, Train) else resumed(request))
            case Look():
                viewer = self.viewers.of(request.run, request.device)
                return self._follow(ticket, viewer, viewer.look(request))
            case Render():
                viewer = self.viewers.of(request.run, request.settings.device)
                return self._follow(ticket, viewer, render(request, viewer.renderer, viewer.cube_of(request.crop)))
        assert isinstance(request, Export)
        viewer = self.viewers.of(request.run, request.settings.device)
        return self._follow(ticket, viewer, export(request, viewer.renderer))

    def _train(self, ticket: Ticket, request: Train) -> Finished:
        announce = partial(self._emit, ticket)
        live = LiveTraining(ticket, self.inbox, self.viewers, self._answer, announce, self.events.parent)
        result = dict(outcome_of(live.train(request), announce) or {})  # training stops itself, to save first
        return Finished(result, stopped=not result.get("finished"))

    def _follow(self, ticket: Ticket, viewer: Viewer, job: Job[Mapping[str, Any]]) -> Finished:
        """Run a job to its end or until it is stopped, with the viewport's quicker frames between its steps."""
        pinned, self.viewers.pinned = self.viewers.pinned, viewer.renderer.hardware
        try:
            with closing(job):
                while not self.inbox.should_stop(ticket):
                    event = next(job)
                    if ticket.rank >= JOB_RANK:
                        self._emit(ticket, event)
                    while not ticket.stopped and (quicker := self.inbox.take(up_to=min(ticket.rank, JOB_RANK) / 2)):
                        self._answer(quicker)
            return Finished(stopped=True)
        except StopIteration as done:
            return Finished(done.value)
        finally:
            self.viewers.pinned = pinned

    def _emit(self, ticket: Ticket, event: Event) -> None:
        # A Blender that quits takes the file's folder with it, and training must still save.
        with suppress(OSError), self.events.open("a", encoding="utf-8") as file:
            file.write(encode_event(ticket.id, event))


def _give_memory_back() -> None:
    torch.cuda.empty_cache()  # Cycles may want the card while this process waits
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # glibc would keep the holes that each run leaves in its heap

"""Training inside the server: between its steps the field can be looked at, exported or paused."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from ..config.train import DEFAULT_SECONDS, TrainSettings
from ..core.field import Field
from ..protocol.requests import Train, TrainFurther
from ..protocol.results import Trained
from ..render.renderer import Renderer
from ..render.viewport import Glimpses, Viewer
from ..runs.run import Run
from ..runtime.devices import select_hardware
from ..runtime.events import Glimpse, Job
from ..train.job import train
from .field_cache import Viewers
from .request_queue import JOB_RANK, Inbox, Ticket

GLIMPSE_SECONDS = 1.0  # apart, at least
PAUSE_POLL_SECONDS = 0.1


@dataclass
class LiveTraining:
    ticket: Ticket
    inbox: Inbox
    viewers: Viewers
    answer: Callable[[Ticket], None]
    announce: Callable[[Glimpse], None]
    folder: Path  # for the glimpses' files

    def __post_init__(self) -> None:
        self._glimpses = Glimpses(GLIMPSE_SECONDS)
        self._glimpse_numbers = count()

    def train(self, request: Train) -> Job[Trained | None]:
        self.viewers.make_room()
        try:
            return (yield from train(request, self._should_stop, attend=self._attend, scoring=True))
        finally:
            self.viewers.live = self.viewers.pinned = None

    def _should_stop(self) -> bool:
        return self.inbox.closed or self.ticket.stopped

    def _attend(self, run: Run, field: Field) -> float:
        started, busy = time.monotonic(), False
        viewer = self._viewer(run, field)
        if self._glimpses.due:
            self._glimpse(viewer)
            busy = True
        while ticket := self.inbox.take(up_to=JOB_RANK):
            self.answer(ticket)
            busy = True
        while self.ticket.paused and not self._should_stop():
            if ticket := self.inbox.take(wait=PAUSE_POLL_SECONDS):
                self.answer(ticket)
            busy = True
        return time.monotonic() - started if busy else 0.0

    def _viewer(self, run: Run, field: Field) -> Viewer:
        viewers = self.viewers
        if viewers.live is None or viewers.live.renderer.field is not field:
            viewers.pinned = select_hardware(run.config.settings.device)
            viewers.live = Viewer(run, Renderer(field, run.config.space, viewers.pinned))
        return viewers.live

    def _glimpse(self, viewer: Viewer) -> None:
        frame, split = self._glimpses.take(viewer)
        path = self.folder / f"glimpse-{self.ticket.id}-{next(self._glimpse_numbers)}.npy"
        with suppress(OSError):  # a lost preview must not end training
            frame.write(path)
            self.announce(Glimpse(str(path), split != "train", viewer.frame.outline(viewer.run.config.settings.preset)))


def resumed(request: TrainFurther) -> Train:
    run, more = Run.open(request.run), request.settings
    spent = run.read_position()
    dataset = run.config.dataset if run.config.dataset.exists() or not request.dataset else request.dataset
    seconds = more.seconds if more.seconds or more.steps else DEFAULT_SECONDS.get(run.config.settings.preset)
    settings = TrainSettings(
        seconds=seconds and spent.seconds + seconds,
        steps=more.steps and spent.step + more.steps,
        device=more.device,
    )
    return Train(dataset, request.run, settings, resume=True)

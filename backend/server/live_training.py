"""Training inside the server: between its steps the field can be looked at, exported or paused."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from ..config.train import DEFAULT_SECONDS, TrainSettings
from ..fields.base import Field
from ..protocol.requests import Train, TrainFurther
from ..protocol.results import Trained
from ..render.renderer import Renderer
from ..render.viewport import PreviewTimer, ViewportRenderer
from ..runs.run import Run
from ..runtime.events import Job, Preview
from ..train.job import train
from .field_cache import FieldCache
from .request_queue import JOB_RANK, QueuedRequest, RequestQueue

PREVIEW_SECONDS = 1.0  # apart, at least
PAUSE_POLL_SECONDS = 0.1


@dataclass
class LiveTraining:
    queued: QueuedRequest
    queue: RequestQueue
    field_cache: FieldCache
    answer: Callable[[QueuedRequest], None]
    announce: Callable[[Preview], None]
    folder: Path  # for the previews' files

    def __post_init__(self) -> None:
        self._previews = PreviewTimer(PREVIEW_SECONDS)
        self._preview_numbers = count()

    def train(self, request: Train) -> Job[Trained | None]:
        self.field_cache.make_room()
        try:
            return (yield from train(request, self._should_stop, on_step=self._on_step, score_held_out=True))
        finally:
            self.field_cache.live = self.field_cache.pinned = None

    def _should_stop(self) -> bool:
        return self.queue.closed or self.queued.stopped

    def _on_step(self, run: Run, field: Field) -> float:
        started, busy = time.monotonic(), False
        viewer = self._viewer(run, field)
        if self._previews.due:
            self._send_preview(viewer)
            busy = True
        while queued := self.queue.take(up_to=JOB_RANK):
            self.answer(queued)
            busy = True
        while self.queued.paused and not self._should_stop():
            if queued := self.queue.take(wait=PAUSE_POLL_SECONDS):
                self.answer(queued)
            busy = True
        return time.monotonic() - started if busy else 0.0

    def _viewer(self, run: Run, field: Field) -> ViewportRenderer:
        field_cache = self.field_cache
        if field_cache.live is None or field_cache.live.renderer.field is not field:
            field_cache.pinned = field.hardware
            field_cache.live = ViewportRenderer(run, Renderer(field))
        return field_cache.live

    def _send_preview(self, viewer: ViewportRenderer) -> None:
        frame, split = self._previews.take(viewer)
        path = self.folder / f"preview-{self.queued.id}-{next(self._preview_numbers)}.npy"
        with suppress(OSError):  # a lost preview must not end training
            frame.write(path)
            self.announce(
                Preview(str(path), split != "train", viewer.frame.description(viewer.run.config.settings.preset))
            )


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

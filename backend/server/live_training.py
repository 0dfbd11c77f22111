"""Training inside the server, which sends previews, answers other requests and pauses between training steps."""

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
from .request_queue import JOB_COST, QueuedRequest, RequestQueue

PREVIEW_INTERVAL = 1.0  # the minimum seconds between previews
PAUSE_POLL_SECONDS = 0.1


@dataclass
class LiveTraining:
    """One training request while it runs."""

    queued: QueuedRequest
    queue: RequestQueue
    field_cache: FieldCache
    answer: Callable[[QueuedRequest], None]  # runs another request to its end
    emit: Callable[[Preview], None]
    preview_folder: Path

    def __post_init__(self) -> None:
        self._preview_timer = PreviewTimer(PREVIEW_INTERVAL)
        self._preview_numbers = count()

    def train(self, request: Train) -> Job[Trained | None]:
        self.field_cache.evict_all()
        try:
            return (yield from train(request, self._should_stop, on_step=self._on_step, score_held_out=True))
        finally:
            self.field_cache.live = self.field_cache.pinned_hardware = None

    def _should_stop(self) -> bool:
        return self.queue.closed or self.queued.stopped

    def _on_step(self, run: Run, field: Field) -> float:
        """Do the server's work between two steps, and return its seconds, which do not count as training."""
        started, busy = time.monotonic(), False
        viewport = self._live_viewport(run, field)
        if self._preview_timer.is_due:
            self._send_preview(viewport)
            busy = True
        while queued := self.queue.take(max_cost=JOB_COST):
            self.answer(queued)
            busy = True
        while self.queued.paused and not self._should_stop():
            if queued := self.queue.take(wait=PAUSE_POLL_SECONDS):
                self.answer(queued)
            busy = True
        return time.monotonic() - started if busy else 0.0

    def _live_viewport(self, run: Run, field: Field) -> ViewportRenderer:
        field_cache = self.field_cache
        if field_cache.live is None or field_cache.live.renderer.field is not field:
            field_cache.pinned_hardware = field.hardware
            field_cache.live = ViewportRenderer(run, Renderer(field))
        return field_cache.live

    def _send_preview(self, viewport: ViewportRenderer) -> None:
        frame, split = self._preview_timer.render_preview(viewport)
        path = self.preview_folder / f"preview-{self.queued.id}-{next(self._preview_numbers)}.npy"
        with suppress(OSError):  # a lost preview must not end training
            frame.write(path)
            description = viewport.transform.description(viewport.run.config.settings.preset)
            self.emit(Preview(str(path), split != "train", description))


def resume_request(request: TrainFurther) -> Train:
    """Turn a request for more training into a `Train` request, whose length is the run's new total."""
    run, extra = Run.open(request.run), request.settings
    spent = run.read_position()
    dataset = run.config.dataset if run.config.dataset.exists() or not request.dataset else request.dataset
    seconds = extra.seconds if extra.seconds or extra.steps else DEFAULT_SECONDS.get(run.config.settings.preset)
    settings = TrainSettings(
        seconds=seconds and spent.seconds + seconds,
        steps=extra.steps and spent.step + extra.steps,
        device=extra.device,
    )
    return Train(dataset, request.run, settings, resume=True)

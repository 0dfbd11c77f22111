"""`nerfsmith serve`: answer the requests on stdin, and append their events to a file.

Jobs run in order on the main thread. Viewport frames are rendered between a job's steps. Between training steps, other
jobs may run too.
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
from ..protocol.requests import (
    DescribeCameras,
    DescribeField,
    Export,
    Hello,
    Render,
    RenderViewport,
    Train,
    TrainFurther,
)
from ..render.field_transform import FieldTransform, describe_cameras
from ..render.viewport import ViewportRenderer
from ..runs.run import Run
from ..runtime.errors import EXPORT_MEMORY_HINT, system_error_context, with_memory_hint
from ..runtime.events import Event, Failed, Finished, Job, encode_event, run_to_end
from .field_cache import FieldCache
from .live_training import LiveTraining, resume_request
from .request_queue import JOB_COST, QueuedRequest, RequestQueue


class Server:
    def __init__(self, events: Path) -> None:
        self.events, self.queue, self.field_cache = events, RequestQueue(), FieldCache()

    def serve(self, lines: Iterable[bytes]) -> None:
        """Answer requests until `lines` ends and any training has been saved."""
        threading.Thread(target=self.queue.read_requests, args=(lines,), daemon=True).start()
        self.events.parent.mkdir(parents=True, exist_ok=True)
        while queued := self.queue.take(wait=None):
            self._answer(queued)
            if not isinstance(queued.request, RenderViewport):
                _release_memory()

    def _answer(self, queued: QueuedRequest) -> None:
        """Run a request, and emit the one `Finished` or `Failed` event that ends it."""
        try:
            with system_error_context():
                last_event = Finished(stopped=True) if self.queue.should_stop(queued) else self._run(queued)
            self._emit(queued, last_event)
        except UserError as error:
            self._emit(queued, Failed(error.message))
        except Exception as error:  # one broken request must not end the ones after it
            traceback.print_exc()
            message = f"The backend failed with {type(error).__name__}: {error}. Its log has the details."
            self._emit(queued, Failed(message))
        finally:
            self.queue.mark_done(queued)

    def _run(self, queued: QueuedRequest) -> Finished | Failed:
        match request := queued.request:
            case Failed():
                return request
            case Hello():
                return Finished()
            case DescribeCameras():
                return Finished(describe_cameras(request))
            case DescribeField():
                run = Run.open(request.run)
                transform = FieldTransform.from_space(run.config.space, run.read_cameras())
                return Finished(transform.description(run.config.settings.preset))
            case Train() | TrainFurther():
                return self._train(queued, request if isinstance(request, Train) else resume_request(request))
            case RenderViewport():
                viewport = self.field_cache.get(request.run, request.device)
                return self._run_job(queued, viewport, viewport.render_request(request))
            case Render():
                viewport = self.field_cache.get(request.run, request.settings.device)
                crop = viewport.crop_matrix(request.crop)
                return self._run_job(queued, viewport, render(request, viewport.renderer, crop))
        assert isinstance(request, Export)
        viewport = self.field_cache.get(request.run, request.settings.device)
        return self._run_job(queued, viewport, with_memory_hint(export(request, viewport.renderer), EXPORT_MEMORY_HINT))

    def _train(self, queued: QueuedRequest, request: Train) -> Finished:
        emit = partial(self._emit, queued)
        live = LiveTraining(queued, self.queue, self.field_cache, self._answer, emit, self.events.parent)
        # Training checks for a stop itself, unlike the jobs in `_run_job`, because it must save before it ends.
        result = dict(run_to_end(live.train(request), emit) or {})
        return Finished(result, stopped=not result.get("finished"))

    def _run_job(self, queued: QueuedRequest, viewport: ViewportRenderer, job: Job[Mapping[str, Any]]) -> Finished:
        """Run a job until it ends or is stopped, and render quicker viewport frames between its steps."""
        previous_hardware = self.field_cache.pinned_hardware
        self.field_cache.pinned_hardware = viewport.renderer.hardware
        try:
            with closing(job):
                while not self.queue.should_stop(queued):
                    event = next(job)
                    if queued.cost >= JOB_COST:  # a quick frame reports no progress
                        self._emit(queued, event)
                    while not queued.stopped and (quicker := self.queue.take(max_cost=min(queued.cost, JOB_COST) / 2)):
                        self._answer(quicker)
            return Finished(stopped=True)
        except StopIteration as done:
            return Finished(done.value)
        finally:
            self.field_cache.pinned_hardware = previous_hardware

    def _emit(self, queued: QueuedRequest, event: Event) -> None:
        # Blender deletes this file's folder when it quits. Training must still save, so a failed write is ignored.
        with suppress(OSError), self.events.open("a", encoding="utf-8") as file:
            file.write(encode_event(queued.id, event))


def _release_memory() -> None:
    torch.cuda.empty_cache()  # Cycles may need the GPU's memory while this process is idle
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # glibc would otherwise keep the heap memory that each job has freed

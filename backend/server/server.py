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
from ..runtime.errors import system_error_context
from ..runtime.events import Event, Failed, Finished, Job, encode_event, run_to_end
from .field_cache import FieldCache
from .live_training import LiveTraining, resumed
from .request_queue import JOB_RANK, QueuedRequest, RequestQueue


class Server:
    def __init__(self, events: Path) -> None:
        self.events, self.queue, self.field_cache = events, RequestQueue(), FieldCache()

    def serve(self, lines: Iterable[bytes]) -> None:
        """Returns once the lines have ended and any training is saved."""
        threading.Thread(target=self.queue.listen, args=(lines,), daemon=True).start()
        self.events.parent.mkdir(parents=True, exist_ok=True)
        while queued := self.queue.take(wait=None):
            self._answer(queued)
            if not isinstance(queued.request, RenderViewport):
                _give_memory_back()

    def _answer(self, queued: QueuedRequest) -> None:
        try:
            with system_error_context():
                ending = Finished(stopped=True) if self.queue.should_stop(queued) else self._run(queued)
            self._emit(queued, ending)
        except UserError as error:
            self._emit(queued, Failed(error.message))
        except Exception as error:  # one broken request must not end the ones after it
            traceback.print_exc()
            message = f"The backend failed with {type(error).__name__}: {error}. Its log has the details."
            self._emit(queued, Failed(message))
        finally:
            self.queue.done(queued)

    def _run(self, queued: QueuedRequest) -> Finished | Failed:
        match request := queued.request:
            case Failed():
                return request
            case Hello():
                return Finished()
            case DescribeCameras():
                return Finished(describe_cameras(request.dataset))
            case DescribeField():
                run = Run.open(request.run)
                frame = FieldTransform.of(run.config.space, run.read_cameras())
                return Finished(frame.description(run.config.settings.preset))
            case Train() | TrainFurther():
                return self._train(queued, request if isinstance(request, Train) else resumed(request))
            case RenderViewport():
                viewer = self.field_cache.of(request.run, request.device)
                return self._follow(queued, viewer, viewer.look(request))
            case Render():
                viewer = self.field_cache.of(request.run, request.settings.device)
                return self._follow(queued, viewer, render(request, viewer.renderer, viewer.cube_of(request.crop)))
        assert isinstance(request, Export)
        viewer = self.field_cache.of(request.run, request.settings.device)
        return self._follow(queued, viewer, export(request, viewer.renderer))

    def _train(self, queued: QueuedRequest, request: Train) -> Finished:
        announce = partial(self._emit, queued)
        live = LiveTraining(queued, self.queue, self.field_cache, self._answer, announce, self.events.parent)
        result = dict(run_to_end(live.train(request), announce) or {})  # training stops itself, to save first
        return Finished(result, stopped=not result.get("finished"))

    def _follow(self, queued: QueuedRequest, viewer: ViewportRenderer, job: Job[Mapping[str, Any]]) -> Finished:
        """Run a job to its end or until it is stopped, with the viewport's quicker frames between its steps."""
        pinned, self.field_cache.pinned = self.field_cache.pinned, viewer.renderer.hardware
        try:
            with closing(job):
                while not self.queue.should_stop(queued):
                    event = next(job)
                    if queued.rank >= JOB_RANK:
                        self._emit(queued, event)
                    while not queued.stopped and (quicker := self.queue.take(up_to=min(queued.rank, JOB_RANK) / 2)):
                        self._answer(quicker)
            return Finished(stopped=True)
        except StopIteration as done:
            return Finished(done.value)
        finally:
            self.field_cache.pinned = pinned

    def _emit(self, queued: QueuedRequest, event: Event) -> None:
        # A Blender that quits takes the file's folder with it, and training must still save.
        with suppress(OSError), self.events.open("a", encoding="utf-8") as file:
            file.write(encode_event(queued.id, event))


def _give_memory_back() -> None:
    torch.cuda.empty_cache()  # Cycles may want the card while this process waits
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)  # glibc would keep the holes that each run leaves in its heap

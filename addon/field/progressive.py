"""Progressive rendering of one field in one viewport.

While the camera moves, the backend is asked for coarse frames, which are small enough to arrive quickly. Once the
camera rests, each request allows more time than the last, until a frame has the viewport's full resolution.
"""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...backend.protocol.client import Client
from ...backend.protocol.frame import Frame
from ...backend.protocol.requests import RenderViewport
from ...backend.runtime.events import Failed, Finished
from ...datasets.errors import UserError
from ..activity import activity
from ..hints import for_the_panel
from ..ui.preferences import find_backend, require_backend

# The time budgets of successive frames. The backend lowers a frame's resolution to fit its budget.
COARSE_SECONDS, SHARP_SECONDS = 0.035, 1.0
TIME_BUDGETS = (COARSE_SECONDS, SHARP_SECONDS, 10.0, 60.0)
SETTLE_SECONDS = 0.08  # how long the camera must rest before its frame is refined
REFRESH_TIME_FRACTION = 0.1  # the largest fraction of training's time that refreshing this frame may take


@dataclass(frozen=True)
class SentRequest:
    """A request that was sent to the backend, with its time budget and the field's revision at that time."""

    request: RenderViewport
    seconds: float
    revision: object
    backend: Client
    request_id: int


@dataclass(frozen=True, eq=False)
class ReceivedFrame:
    """A frame, with the request that it answers."""

    sent: SentRequest
    frame: Frame
    fresh_until: float  # during training, the frame is not refreshed before this monotonic time


@dataclass(frozen=True)
class Failure:
    """The reason why a field cannot be shown."""

    message: str
    revision: object  # the request is retried when the revision changes
    log: Path | None = None


class ProgressiveRender:
    """The frame that a viewport wants, the request that is pending, and the latest frame that has arrived."""

    def __init__(self, request: RenderViewport) -> None:
        self.request, self.changed_at = request, time.monotonic()
        self.pending: SentRequest | None = None
        self.latest: ReceivedFrame | None = None
        self.failure: Failure | None = None
        self.reported_failure: Failure | None = None  # the failure for which the sidebar was last redrawn
        self.lost_frame = False  # whether the last frame's file could not be read

    @property
    def expects_frame_soon(self) -> bool:
        """Whether to poll quickly, because the camera has just moved or a quick frame is on its way."""
        if time.monotonic() - self.changed_at <= 2 * SETTLE_SECONDS:
            return True
        return self.latest is not None and self.pending is not None and self.pending.seconds <= SHARP_SECONDS

    @property
    def is_full_resolution(self) -> bool:
        """Whether the latest frame answers the current request at its full size."""
        latest = self.latest
        return (
            latest is not None
            and latest.sent.request == self.request
            and latest.frame.depth.shape[::-1] == self.request.size
        )

    def set_request(self, request: RenderViewport) -> None:
        """Set the frame that the viewport wants. Frames of another run are discarded."""
        if request.run != self.request.run:
            self.cancel()
            self.latest = self.failure = None
        if request != self.request:
            self.request, self.changed_at = request, time.monotonic()

    def receive(self) -> bool:
        """Poll the pending request, and return whether the viewport needs redrawing."""
        if (pending := self.pending) is None:
            return False
        match pending.backend.poll(pending.request_id):
            case [*_, Failed(message)]:
                self.pending = self.latest = None
                self.failure = Failure(for_the_panel(message), pending.revision, pending.backend.log)
                return True
            case [*_, Finished(stopped=True)]:
                self.pending = None
            case [*_, Finished(result)]:
                self.pending = None
                self._take_frame(pending, result)
                return True
        return False

    def send_next(self) -> None:
        """Request the next frame if one is due, cancelling any pending request."""
        revision = _revision(self.request.run)
        if self.failure and self.failure.revision == revision:
            return
        self.failure = None
        if (seconds := self._next_time_budget(revision)) is None:
            return
        self.cancel()
        try:
            if not self.request.run.is_dir():
                raise UserError(f"The run {self.request.run} is gone.", "Choose its new place below.")
            backend = activity.ensure_backend(require_backend())
        except UserError as error:
            self.latest, self.failure = None, Failure(for_the_panel(error.message), revision)
            return
        request = replace(self.request, out=backend.folder / self.request.out, seconds=seconds)
        self.pending = SentRequest(self.request, seconds, revision, backend, backend.send_request(request))

    def cancel(self) -> None:
        if self.pending is not None:
            self.pending.backend.abandon(self.pending.request_id)
        self.pending = None

    def _take_frame(self, sent: SentRequest, result: dict[str, Any]) -> None:
        """Read a finished frame. One that is lost is requested again, and a second in a row is a failure."""
        fresh_until = time.monotonic() + max(1.0, result["seconds"] / REFRESH_TIME_FRACTION)
        try:
            self.latest, self.lost_frame = ReceivedFrame(sent, read_frame(result), fresh_until), False
        except UserError as error:
            if self.lost_frame:
                self.latest, self.failure = None, Failure(error.message, sent.revision, sent.backend.log)
            self.lost_frame = True

    def _next_time_budget(self, revision: object) -> float | None:
        """Return the seconds to allow for the next frame, or None if no frame should be requested now."""
        pending, latest, now = self.pending, self.latest, time.monotonic()
        if pending and pending.seconds == COARSE_SECONDS:
            return None  # if coarse frames were cancelled, a moving camera would never get one
        if pending and pending.seconds == SHARP_SECONDS and pending.request == self.request:
            return None
        if latest is None or latest.sent.request != self.request:
            return COARSE_SECONDS
        if now - self.changed_at < SETTLE_SECONDS:
            return None
        if latest.sent.revision != revision and (now > latest.fresh_until or activity.training is None):
            return SHARP_SECONDS  # the field has changed since the latest frame
        if pending or self.is_full_resolution:
            return None
        return next((seconds for seconds in TIME_BUDGETS if seconds > latest.sent.seconds), None)


def read_frame(result: dict[str, Any]) -> Frame:
    """Read the frame that a `RenderViewport` request returned."""
    path = Path(result["frame"])
    try:
        return Frame.read_and_delete(path)
    except (EOFError, OSError, ValueError) as error:
        raise UserError(
            f"The field's image {path} is missing or damaged.", "Check that nothing empties that folder, and try again."
        ) from error


def _revision(run: Path) -> object:
    """Return a value that changes whenever the field may look different, or a failure may have been fixed."""
    training = activity.training
    if training and training.is_live and training.run == run:
        return training.request_id, training.progress.step
    return find_backend(), run.is_dir() and run.stat().st_mtime_ns

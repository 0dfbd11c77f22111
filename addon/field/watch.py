"""One field in one viewport: which frame to ask for next, and the best that has come."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

from ...backend.protocol.client import Client
from ...backend.protocol.frame import Frame
from ...backend.protocol.requests import RenderViewport
from ...backend.runtime.events import Failed, Finished
from ...datasets.errors import UserError
from ..activity import activity
from ..hints import for_the_panel
from ..ui.preferences import find_backend, require_backend

# The seconds that each frame may take, until one has the full size.
COARSE, SHARP = 0.035, 1.0
STAGES = (COARSE, SHARP, 10.0, 60.0)
REST_SECONDS = 0.08
TRAINING_SHARE = 0.1  # of the time, at most, goes on showing how training has changed the field


@dataclass(frozen=True)
class Asked:
    look: RenderViewport
    seconds: float
    revision: object
    backend: Client
    request_id: int


@dataclass(frozen=True, eq=False)
class Shown:
    asked: Asked
    frame: Frame
    fresh_until: float


@dataclass(frozen=True)
class Fault:
    message: str
    revision: object  # once that changes, it is worth another try
    log: Path | None = None


class Watch:
    def __init__(self, look: RenderViewport) -> None:
        self.look, self.changed_at = look, time.monotonic()
        self.asked: Asked | None = None
        self.shown: Shown | None = None
        self.fault: Fault | None = None
        self.drawn_fault: Fault | None = None  # the one that the sidebar was last redrawn for

    @property
    def in_a_hurry(self) -> bool:
        """Whether a frame is due any moment."""
        resting = time.monotonic() - self.changed_at > 2 * REST_SECONDS
        return not resting or (self.shown is not None and self.asked is not None and self.asked.seconds <= SHARP)

    @property
    def is_sharp(self) -> bool:
        shown = self.shown
        return shown is not None and shown.asked.look == self.look and shown.frame.depth.shape[::-1] == self.look.size

    def aim(self, look: RenderViewport) -> None:
        if look.run != self.look.run:
            self.drop()
            self.shown = self.fault = None
        if look != self.look:
            self.look, self.changed_at = look, time.monotonic()

    def receive(self) -> bool:
        """Whether there is something new to draw."""
        if (asked := self.asked) is None:
            return False
        match asked.backend.poll(asked.request_id):
            case [*_, Failed(message)]:
                self.asked = self.shown = None
                self.fault = Fault(for_the_panel(message), asked.revision, asked.backend.log)
                return True
            case [*_, Finished(stopped=True)]:
                self.asked = None
            case [*_, Finished(result)]:
                self.asked = None
                fresh_until = time.monotonic() + max(1.0, result["seconds"] / TRAINING_SHARE)
                self.shown = Shown(asked, Frame.take(Path(result["frame"])), fresh_until)
                return True
        return False

    def ask(self) -> None:
        """For the next frame, if one is due."""
        revision = _revision(self.look.run)
        if self.fault and self.fault.revision == revision:
            return
        self.fault = None
        if (seconds := self._seconds_for_next(revision)) is None:
            return
        self.drop()
        try:
            if not self.look.run.is_dir():
                raise UserError(f"The run {self.look.run} is gone.", "Choose its new place below.")
            backend = activity.backend_at(require_backend())
        except UserError as error:
            self.shown, self.fault = None, Fault(for_the_panel(error.message), revision)
            return
        request = replace(self.look, out=backend.folder / self.look.out, seconds=seconds)
        self.asked = Asked(self.look, seconds, revision, backend, backend.ask(request))

    def drop(self) -> None:
        if self.asked is not None:
            self.asked.backend.abandon(self.asked.request_id)
        self.asked = None

    def _seconds_for_next(self, revision: object) -> float | None:
        asked, shown, now = self.asked, self.shown, time.monotonic()
        if asked and (asked.seconds == COARSE or (asked.seconds == SHARP and asked.look == self.look)):
            return None  # a coarse frame is always awaited, or a view in motion would never get one
        if shown is None or shown.asked.look != self.look:
            return COARSE
        if now - self.changed_at < REST_SECONDS:
            return None
        if shown.asked.revision != revision and (now > shown.fresh_until or activity.training is None):
            return SHARP
        if asked or self.is_sharp:
            return None
        return next((seconds for seconds in STAGES if seconds > shown.asked.seconds), None)


def _revision(run: Path) -> object:
    """Changes when the field may look different, or may have become possible to show."""
    training = activity.training
    if training and training.is_live and training.run == run:
        return training.request_id, training.progress.step
    return find_backend(), run.is_dir() and run.stat().st_mtime_ns

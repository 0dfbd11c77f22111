"""Training as the panel follows it, with its loss curve and its preview."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..backend.protocol.client import Client
from ..backend.protocol.frame import Frame
from ..backend.runtime.events import Event, Preview, Progress
from .tasks import Conclusion, Task

MOST_POINTS = 512


@dataclass
class Curve:
    """PSNR over the run's progress. A long run keeps ever fewer of its reports."""

    points: list[tuple[float, float]] = field(default_factory=list)

    def add(self, fraction: float, psnr: float | None) -> None:
        if psnr is not None and (not self.points or self.points[-1][1] != psnr):
            gap = (fraction - self.points[0][0]) / MOST_POINTS if self.points else 0
            if len(self.points) > 1 and fraction - self.points[-2][0] < gap:
                self.points.pop()
            self.points.append((fraction, psnr))


@dataclass(eq=False, kw_only=True)
class TrainingTask(Task):
    worker: Client = field(kw_only=False)
    run: Path
    on_first_preview: Conclusion  # is given the field's outline
    paused: bool = False
    preview: Frame | None = None
    preview_is_held_out: bool = False
    training_curve: Curve = field(default_factory=Curve)
    held_out_curve: Curve = field(default_factory=Curve)

    @property
    def is_live(self) -> bool:
        """Whether the backend has a field to show."""
        return self.running and self.preview is not None

    def pause(self, paused: bool) -> None:
        self.paused = paused
        self.worker.pause(self.request_id, paused)

    def take(self, event: Event) -> None:
        if isinstance(event, Progress) and event.psnr is not None:
            self.training_curve.add(event.fraction, event.psnr)
            self.held_out_curve.add(event.fraction, event.held_out_psnr)
        if isinstance(event, Preview):
            first = self.preview is None
            with suppress(OSError):  # a lost preview is soon followed by another
                self.preview, self.preview_is_held_out = Frame.take(Path(event.frame)), event.held_out
            if first and self.preview is not None and (scene := self.scene):
                with self._changing_scene():
                    self.notices += self.on_first_preview(scene, event.description).splitlines()
        super().take(event)

    def _finish(self, result: dict[str, Any]) -> None:
        if result["saved"]:
            super()._finish(result)
        else:  # the last notice says why
            self.error = self.notices.pop()

"""The training task, with the preview and the PSNR curves that the panel shows."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..backend.protocol.client import Client
from ..backend.protocol.frame import Frame
from ..backend.runtime.events import Event, Notice, Preview, Progress
from .hints import for_the_panel
from .tasks import ResultHandler, Task

MAX_CURVE_POINTS = 512


@dataclass
class PsnrCurve:
    """PSNR against the fraction of training that is done. Points are thinned, so long runs do not pile them up."""

    points: list[tuple[float, float]] = field(default_factory=list)

    def add(self, fraction: float, psnr: float | None) -> None:
        if psnr is not None and (not self.points or self.points[-1][1] != psnr):
            min_spacing = (fraction - self.points[0][0]) / MAX_CURVE_POINTS if self.points else 0
            if len(self.points) > 1 and fraction - self.points[-2][0] < min_spacing:
                self.points.pop()
            self.points.append((fraction, psnr))


@dataclass(eq=False, kw_only=True)
class TrainingTask(Task):
    """A task that trains a field. It can be paused, and receives previews while it runs."""

    worker: Client = field(kw_only=False)
    run: Path
    on_first_preview: ResultHandler  # receives the field's description, as `DescribeField` returns it
    paused: bool = False
    preview: Frame | None = None
    preview_is_held_out: bool = False
    training_curve: PsnrCurve = field(default_factory=PsnrCurve)
    held_out_curve: PsnrCurve = field(default_factory=PsnrCurve)
    panel_wording: dict[str, str] = field(default_factory=dict)  # of each notice, by its wording in the result

    @property
    def is_live(self) -> bool:
        """Whether training is running and the backend has a field to render."""
        return self.running and self.preview is not None

    def pause(self, paused: bool) -> None:
        self.paused = paused
        self.worker.pause(self.request_id, paused)

    def handle_event(self, event: Event) -> None:
        if isinstance(event, Progress) and event.psnr is not None:
            self.training_curve.add(event.fraction, event.psnr)
            self.held_out_curve.add(event.fraction, event.held_out_psnr)
        if isinstance(event, Notice):
            self.panel_wording[event.text] = for_the_panel(event.text)
        if isinstance(event, Preview):
            first = self.preview is None
            with suppress(OSError):  # a lost preview is soon followed by another
                self.preview, self.preview_is_held_out = Frame.read_and_delete(Path(event.frame)), event.held_out
            if first and self.preview is not None and (scene := self.scene):
                with self._undo_step():
                    self.notices += self.on_first_preview(scene, event.description).splitlines()
        super().handle_event(event)

    def _finish(self, result: dict[str, Any]) -> None:
        if result.get("saved", True):
            self.warnings = [self.panel_wording[warning] for warning in result["warnings"]]
            super()._finish(result)
        else:  # the last notice says why nothing was saved
            self.error = self.notices.pop()

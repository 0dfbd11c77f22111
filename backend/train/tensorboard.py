"""TensorBoard logs of training: its scores, its pace and a small picture of the field."""

from collections.abc import Callable
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from ...datasets.errors import UserError
from ...datasets.files import explain_write_errors
from ..fields.base import Field
from ..io.images import on_background
from ..protocol.requests import Train
from ..protocol.results import Trained
from ..render.renderer import Renderer
from ..render.viewport import PreviewTimer, ViewportRenderer
from ..runs.run import Run
from ..runtime.events import Job, Notice, Progress
from ..runtime.process_group import SINGLE_PROCESS, ProcessGroup
from .job import train

PICTURE_SECONDS = 15.0
SCALARS = {"psnr": "psnr/training", "held_out_psnr": "psnr/held_out", "rays_per_second": "rays_per_second"}


def train_with_tensorboard(
    request: Train,
    folder: Path | None,
    stop_requested: Callable[[], bool],
    started: float | None = None,
    group: ProcessGroup = SINGLE_PROCESS,
) -> Job[Trained | None]:
    """As `train`. With no `folder`, nothing is logged."""
    if folder is None or not group.is_main:
        return (yield from train(request, stop_requested, started, group=group))
    board = TensorBoardLogger(folder)
    with closing(board), closing(train(request, stop_requested, started, board.on_step, True, group)) as job:
        while True:
            try:
                event = next(job)
            except StopIteration as done:
                return done.value
            board.hear(event)
            yield event


class TensorBoardLogger:
    def __init__(self, folder: Path) -> None:
        if find_spec("tensorboard") is None:
            raise UserError("TensorBoard is not installed. Run `pip install tensorboard`, or leave --tensorboard out.")
        with explain_write_errors(folder):  # without making it: it may lie in a run's folder, which must start empty
            TemporaryFile(dir=next(place for place in (folder, *folder.absolute().parents) if place.exists())).close()
        self.folder, self.previews = folder, PreviewTimer(PICTURE_SECONDS)
        self.writer: Any = None
        self.viewer: ViewportRenderer | None = None

    def on_step(self, run: Run, field: Field) -> float:
        if self.viewer is None:
            self.viewer = ViewportRenderer(run, Renderer(field))
        return 0.0

    def hear(self, event: Notice | Progress) -> None:
        if not isinstance(event, Progress) or event.step is None:
            return
        if self.writer is None:
            from torch.utils.tensorboard import SummaryWriter

            # What an earlier run logged from this step on was lost with it, or overwritten.
            self.writer = SummaryWriter(str(self.folder), purge_step=event.step, flush_secs=10)
        for name, tag in SCALARS.items():
            if (value := getattr(event, name)) is not None:
                self.writer.add_scalar(tag, value, event.step)
        if self.viewer and (self.previews.due or event.fraction == 1):
            frame, split = self.previews.take(self.viewer)
            picture = on_background(frame.rgba, self.viewer.run.config.space.background)
            self.writer.add_image(f"{split}_view", picture, event.step, dataformats="HWC")

    def close(self) -> None:
        if self.writer is not None:
            self.writer.close()

"""TensorBoard logs of training: PSNR, rays per second and a small preview of the field."""

from collections.abc import Callable
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from ...datasets.errors import Hint, UserError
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

PREVIEW_INTERVAL = 15.0  # the minimum seconds between previews
# These are the attributes of a `Progress` event that are logged, with their tags in TensorBoard.
SCALAR_TAGS = {"psnr": "psnr/training", "held_out_psnr": "psnr/held_out", "rays_per_second": "rays_per_second"}


def train_with_tensorboard(
    request: Train,
    folder: Path | None,
    stop_requested: Callable[[], bool],
    started: float | None = None,
    group: ProcessGroup = SINGLE_PROCESS,
) -> Job[Trained | None]:
    """Run `train`, and log it in `folder`. With no `folder`, nothing is logged."""
    if folder is None or not group.is_main:
        return (yield from train(request, stop_requested, started, group=group))
    logger = TensorBoardLogger(folder)
    with closing(logger), closing(train(request, stop_requested, started, logger.on_step, True, group)) as job:
        while True:
            try:
                event = next(job)
            except StopIteration as done:
                return done.value
            logger.log_event(event)
            yield event


class TensorBoardLogger:
    def __init__(self, folder: Path) -> None:
        if find_spec("tensorboard") is None:
            raise UserError(
                "TensorBoard is not installed.", Hint("Run `pip install tensorboard`, or leave {tensorboard} out.")
            )
        # The folder may lie inside a run, which must start empty. So this checks for write access without creating it.
        with explain_write_errors(folder):
            TemporaryFile(dir=next(place for place in (folder, *folder.absolute().parents) if place.exists())).close()
        self.folder, self.preview_timer = folder, PreviewTimer(PREVIEW_INTERVAL)
        self.writer: Any = None
        self.viewport: ViewportRenderer | None = None

    def on_step(self, run: Run, field: Field) -> float:
        """Keep the field for previews. This is the `StepCallback` that `train` is given."""
        if self.viewport is None:
            self.viewport = ViewportRenderer(run, Renderer(field))
        return 0.0

    def log_event(self, event: Notice | Progress) -> None:
        if not isinstance(event, Progress) or event.step is None:
            return
        if self.writer is None:
            from torch.utils.tensorboard import SummaryWriter

            # Earlier logs from this step on describe training that was never saved or was overwritten, so purge them.
            self.writer = SummaryWriter(str(self.folder), purge_step=event.step, flush_secs=10)
        for name, tag in SCALAR_TAGS.items():
            if (value := getattr(event, name)) is not None:
                self.writer.add_scalar(tag, value, event.step)
        if self.viewport and (self.preview_timer.is_due or event.fraction == 1):
            frame, split = self.preview_timer.render_preview(self.viewport)
            image = on_background(frame.rgba, self.viewport.run.config.space.background)
            self.writer.add_image(f"{split}_view", image, event.step, dataformats="HWC")

    def close(self) -> None:
        if self.writer is not None:
            self.writer.close()

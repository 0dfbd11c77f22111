"""The training loop: it steps a field, reports progress, and writes checkpoints."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from ...datasets.errors import Hint, UserError
from ...datasets.files import WriteError
from ..core.state import prefixed
from ..fields.base import Field
from ..runs.run import FIELD, Run, TrainingPosition
from ..runtime.errors import GPU_MEMORY_HINT, TRAIN_MEMORY_HINT, retry_on_out_of_memory
from ..runtime.events import Job, Notice, Progress, Result
from ..runtime.process_group import ProcessGroupError
from .monitoring import CollapseMonitor, HeldOutPixels
from .time_budget import Budget
from .view_check import ViewCheck

REPORT_SECONDS = 0.25  # a report waits for the device, which a step never does
# The host may be this many steps ahead of the device. Unchecked, it would queue seconds of work and overrun the budget.
MAX_QUEUED_STEPS = 8
SCORING_TIME_FRACTION = 0.02  # at most this much of the time goes on the held-out score

# This is called between steps, to render the field or to pause. It returns the seconds that do not count as training.
StepCallback = Callable[[Run, Field], float]


@dataclass
class Trainer:
    run: Run
    field: Field
    budget: Budget
    monitor: CollapseMonitor
    view_check: ViewCheck
    held_out: HeldOutPixels | None = None
    held_out_psnr: float | None = None
    saved_step: int | None = None  # the step of this run's latest checkpoint

    def __post_init__(self) -> None:
        self._generator = torch.Generator(self.field.hardware.device)
        self._history: list[dict[str, float]] = []  # since the latest checkpoint
        self._next_score_time = self._next_save_time = 0.0
        self._stage = ""  # that of the latest step

    def train(self, stop_requested: Callable[[], bool], on_step: StepCallback) -> Job[float]:
        """Train until the budget is spent or a stop is requested, and then save. Returns the progress reached."""
        try:
            if self.run.unsaved and not (self.run.folder / FIELD).exists():
                self._save(0.0)  # the folder now opens as a run, and one that cannot be written fails at once
            progress = yield from self._take_steps(stop_requested, on_step)
            self._measure(finished=progress == 1)
            if self._worth_saving():
                yield from self._retry_on_out_of_memory(self._save, progress)
            elif progress == 1:
                raise self._failure("Training was too short to learn anything", Hint("Give a larger {length}."))
        except FloatingPointError as error:
            raise self._failure(
                f"Training diverged at step {self.budget.step}: {error} is not finite",
                Hint("Try another {seed}, or {precision float32}."),
                Hint("Another {preset} or {device} may help."),
            ) from error
        except ProcessGroupError as error:
            if self.monitor.psnr is not None:  # the step that failed has changed nothing, so the field can be saved
                self._measure(finished=False)
                if self._worth_saving():
                    self._save(self.budget.progress())
            raise ProcessGroupError(
                f"{error} {self.describe_saved_state()}.", Hint("Add {resume} to carry on.")
            ) from error
        if progress == 1:
            self._score_held_out()
        yield self._progress_event(progress, 0.0 if progress == 1 else None)
        return progress

    def describe_saved_state(self) -> str:
        if self.saved_step is None:
            return f"{self.run.folder} is as it was"
        return f"{self.run.folder} keeps its checkpoint of step {self.saved_step}"

    def _take_steps(self, stop_requested: Callable[[], bool], on_step: StepCallback) -> Job[float]:
        budget, progress = self.budget, self.budget.progress()
        report_interval = min(REPORT_SECONDS, budget.settings.checkpoint_seconds)
        yield from self._retry_on_out_of_memory(self._step, progress)  # the first step compiles the kernels
        self.monitor.measure(budget.step)
        budget.start_schedule()
        last_report = last_save = budget.seconds
        steps = rays = 0  # since the last report
        while (progress := max(progress, budget.progress(), self._useful_budget_spent())) < 1 and not stop_requested():
            rays += yield from self._retry_on_out_of_memory(self._step, progress)
            steps += 1
            if self.view_check.is_due(checked_at := self.field.progress_for_checks(progress)):
                yield from self.view_check.leave_out_bad_views(self.field, checked_at)
            self.field.hardware.limit_queue(MAX_QUEUED_STEPS)
            budget.started += on_step(self.run, self.field)
            if budget.seconds - last_report < report_interval:
                continue
            self._measure(finished=False)
            elapsed = budget.seconds - last_report
            budget.reserve.update_estimate(
                self.field.checkpoint_bytes(), elapsed / steps, self.view_check.final_renders(self.field)
            )
            if budget.seconds >= self._next_score_time:
                self._score_held_out()
            yield self._progress_event(progress, budget.seconds_left(), rays / elapsed)
            if budget.seconds >= self._next_save_time and budget.save_is_due(last_save) and self._worth_saving():
                yield from self._save_or_warn(progress)
                last_save = budget.seconds
            last_report, steps, rays = budget.seconds, 0, 0
        if self._useful_budget_spent() == 1:
            yield Notice("Finished early, as more training would overfit the photos and make new views worse.")
        return progress

    def _step(self, progress: float) -> int:
        """Take one step, and return the number of its rays."""
        # Seeding each step leaves no random state to store, so a run can resume on another device.
        self._generator.manual_seed(hash((self.run.config.settings.seed, self.budget.step)) & (1 << 62) - 1)
        result = self.field.train_step(self.budget.step, progress, self._generator)
        if (stage := self.field.stage(progress)) != self._stage and self._stage:
            # Another model is in training now, and must not be judged by the fit of the one before it.
            self.monitor = CollapseMonitor({}, self.budget.step, self.field.space.background)
        self._stage = stage
        self.monitor.record(result, self.field.renders_whole_images)
        self.view_check.rays_trained += result.num_pixels
        self.budget.step += 1
        return result.num_pixels

    def _useful_budget_spent(self) -> float:
        """A run that is given in steps takes all of them."""
        return min(self.field.useful_budget_spent(), 1.0) if self.budget.settings.seconds else 0.0

    def _retry_on_out_of_memory(self, work: Callable[[float], Result], progress: float) -> Job[Result]:
        def reduce_memory() -> str:
            if (change := self.field.reduce_memory()) is None:
                on_gpu = [GPU_MEMORY_HINT] if self.field.hardware.is_gpu else []
                raise self._failure("Out of memory", "Close other programs.", TRAIN_MEMORY_HINT, *on_gpu)
            torch.cuda.empty_cache()
            return change

        return retry_on_out_of_memory(partial(work, progress), reduce_memory)

    def _measure(self, finished: bool) -> None:
        step = self.budget.step
        self.monitor.measure(step)
        if self.monitor.has_collapsed(step, finished):
            raise self._failure(
                f"The field has collapsed: at step {step} it fits the images no better than an empty picture does",
                Hint("Check the dataset's poses with {inspect}."),
                Hint("Or try another {seed}."),
            )
        self._history.append({"step": step, "seconds": round(self.budget.seconds, 2), "psnr": self.monitor.psnr or 0})

    def _score_held_out(self) -> None:
        if self.held_out and self.monitor.fits:
            began = self.budget.seconds
            self.held_out_psnr = self.held_out.psnr(self.field)
            # The first score also compiles kernels, so its time says nothing about the next one's.
            wait = (self.budget.seconds - began) / SCORING_TIME_FRACTION if self._next_score_time else 0
            self._next_score_time = self.budget.seconds + max(wait, 1)

    def _worth_saving(self) -> bool:
        """A field that fits nothing must not replace a good checkpoint of itself, nor an earlier run."""
        return self.monitor.fits or not (self.monitor.was_good or self.run.unsaved)

    def _save_or_warn(self, progress: float) -> Job[None]:
        """A routine save that fails must not end training, since the disk may be free again by the next one."""
        try:
            yield from self._retry_on_out_of_memory(self._save, progress)
        except WriteError as error:
            self._next_save_time = self.budget.seconds + self.budget.settings.checkpoint_seconds
            yield Notice(f"{error.cause} {self.describe_saved_state()}. Training goes on, and will try to save again.")

    def _save(self, progress: float) -> None:
        budget, began, is_first_save = self.budget, time.monotonic(), bool(self.run.unsaved)
        if not self.field.is_finite():
            raise FloatingPointError("the field")
        position = TrainingPosition(budget.step, budget.seconds, progress, budget.settings.seconds or 0)
        state = prefixed("monitor", self.monitor.state()) | prefixed("view_check", self.view_check.state())
        self.run.write_checkpoint(self.field, state, position, self._history)
        self._history.clear()
        self.saved_step = budget.step
        if not is_first_save:  # that one also writes the cameras and removes an earlier run, so it is not typical
            budget.reserve.record_save(self.field.checkpoint_bytes(), time.monotonic() - began)

    def _progress_event(self, progress: float, seconds_left: float | None, ray_rate: float | None = None) -> Progress:
        stage, step, psnr = self.field.stage(progress), self.budget.step, self.monitor.psnr
        return Progress(stage, progress, seconds_left, step, psnr, ray_rate, held_out_psnr=self.held_out_psnr)

    def _failure(self, cause: str, *hints: str | Hint) -> UserError:
        return UserError(f"{cause}. {self.describe_saved_state()}.", *hints)

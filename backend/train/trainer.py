"""The training loop: steps, reports and checkpoints."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import torch

from ...datasets.errors import UserError
from ..core.field import Field, prefixed
from ..data.pixel_samplers import Sampler
from ..runs.run import FIELD, Run, TrainingPosition
from ..runtime.devices import Hardware
from ..runtime.errors import retry_on_out_of_memory
from ..runtime.events import Job, Notice, Progress, Result
from ..runtime.process_group import ProcessGroupError
from .monitoring import CollapseMonitor, HeldOutRays
from .time_budget import Budget

REPORT_SECONDS = 0.25  # a report waits for the device, which a step never does
STEPS_AHEAD = 8  # of the device. Unchecked, the host would queue seconds of work and the clock would mean nothing
SCORING_SHARE = 0.02  # of the time, at most, goes on the held-out score

# Called between steps, to look at the field or to pause. Returns the seconds that are not to count as training.
StepCallback = Callable[[Run, Field], float]


@dataclass
class Trainer:
    run: Run
    model: Field
    sampler: Sampler
    budget: Budget
    monitor: CollapseMonitor
    hardware: Hardware
    held_out: HeldOutRays | None = None
    held_out_psnr: float | None = None
    saved_step: int | None = None  # that of this run's latest checkpoint
    history: list[dict[str, float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.generator = torch.Generator(self.hardware.device)
        self._next_score = 0.0

    def step(self, progress: float) -> int:
        """Returns the number of rays."""
        # Seeding each step leaves no random state to store, and none that is tied to a device.
        self.generator.manual_seed(hash((self.run.config.settings.seed, self.budget.step)) & (1 << 62) - 1)
        batch = self.sampler.draw(self.model.batch_size(progress), self.budget.step, self.generator)
        errors = self.model.fit(batch, progress, self.generator)
        self.sampler.report(errors)
        self.monitor.note(errors, batch)
        self.budget.step += 1
        return len(errors)

    def train(self, stop_requested: Callable[[], bool], on_step: StepCallback) -> Job[float]:
        """Run to the end of the budget or until asked to stop, and save. Returns the progress reached."""
        try:
            if self.run.unsaved and not (self.run.folder / FIELD).exists():
                self._save(0.0)  # from here on the folder opens, and one that cannot take a checkpoint has said so
            progress = yield from self._take_steps(stop_requested, on_step)
            self._measure(finished=progress == 1)
            if self._worth_saving():
                yield from self._retry_on_out_of_memory(self._save, progress)
            elif progress == 1:
                raise self._failure("Training was too short to learn anything", "Allow more --seconds or --steps")
        except FloatingPointError as error:
            raise self._failure(
                f"Training diverged at step {self.budget.step}: {error} is not finite",
                "Try another --seed, or --precision float32",
            ) from error
        except (
            ProcessGroupError
        ) as error:  # the step that failed has changed nothing, so what came before it can be kept
            if self.monitor.psnr is not None:
                self._measure(finished=False)
                if self._worth_saving():
                    self._save(self.budget.progress())
            raise ProcessGroupError(f"{error} {self.what_is_kept()}. Add --resume to carry on.") from error
        if progress == 1:
            self._score()
        yield self._progress(progress, 0.0 if progress == 1 else None)
        return progress

    def _take_steps(self, stop_requested: Callable[[], bool], on_step: StepCallback) -> Job[float]:
        budget, progress = self.budget, self.budget.progress()
        interval = budget.settings.checkpoint_seconds
        yield from self._retry_on_out_of_memory(self.step, progress)  # compiles the kernels
        self.monitor.measure(budget.step)
        budget.start_pace()
        last_report = last_save = budget.seconds
        steps = rays = 0
        while (progress := max(progress, budget.progress(), self._saturation())) < 1 and not stop_requested():
            rays += yield from self._retry_on_out_of_memory(self.step, progress)
            steps += 1
            self.hardware.keep_within(STEPS_AHEAD)
            budget.started += on_step(self.run, self.model)
            if budget.seconds - last_report < min(REPORT_SECONDS, interval):
                continue
            self._measure(finished=False)
            elapsed = budget.seconds - last_report
            budget.reserve.expect(self.model.checkpoint_bytes(), elapsed / steps)
            if budget.seconds >= self._next_score:
                self._score()
            yield self._progress(progress, budget.seconds_left(), rays / elapsed)
            if budget.save_is_due(last_save) and self._worth_saving():
                yield from self._retry_on_out_of_memory(self._save, progress)
                last_save = budget.seconds
            last_report, steps, rays = budget.seconds, 0, 0
        if self._saturation() == 1:
            yield Notice("Finished early, as more training would learn the photos by heart and make new views worse.")
        return progress

    def _saturation(self) -> float:
        return min(self.model.saturation(), 1.0) if self.budget.settings.seconds else 0.0

    def _retry_on_out_of_memory(self, work: Callable[[float], Result], progress: float) -> Job[Result]:
        def reduce_memory() -> str:
            if (economy := self.model.reduce_memory()) is None:
                raise self._failure(
                    "Out of memory", "Close other programs, or use a larger --downscale or --device cpu"
                )
            torch.cuda.empty_cache()
            return economy

        return retry_on_out_of_memory(partial(work, progress), reduce_memory)

    def _measure(self, finished: bool) -> None:
        step = self.budget.step
        self.monitor.measure(step)
        if self.monitor.has_collapsed(step, finished):
            raise self._failure(
                f"The field has collapsed: at step {step} it fits the images no better than an empty picture does",
                "Check the dataset's poses with `nerfsmith inspect`, or try another --seed",
            )
        self.history.append({"step": step, "seconds": round(self.budget.seconds, 2), "psnr": self.monitor.psnr or 0})

    def _score(self) -> None:
        if self.held_out and self.monitor.fits:
            began = self.budget.seconds
            self.held_out_psnr = self.held_out.psnr(self.model)
            # The first score also compiles, which says nothing of what the next will cost.
            wait = (self.budget.seconds - began) / SCORING_SHARE if self._next_score else 0
            self._next_score = self.budget.seconds + max(wait, 1)

    def _worth_saving(self) -> bool:
        """A field that fits nothing may replace only an earlier state of itself that was no better."""
        return self.monitor.fits or not (self.monitor.was_good or self.run.unsaved)

    def _save(self, progress: float) -> None:
        budget, began, routine = self.budget, time.monotonic(), not self.run.unsaved
        if not self.model.is_finite():  # packing its numbers into integers would hide this
            raise FloatingPointError("the field")
        position = TrainingPosition(budget.step, budget.seconds, progress, budget.settings.seconds or 0)
        rest = prefixed("sampler", self.sampler.state()) | prefixed("health", self.monitor.state())
        self.run.write_checkpoint(self.model, rest, position, self.history)
        self.history.clear()
        self.saved_step = budget.step
        if routine:  # a run's first save also writes its cameras and removes an earlier run
            budget.reserve.record_save(self.model.checkpoint_bytes(), time.monotonic() - began)

    def _progress(self, progress: float, seconds_left: float | None, pace: float | None = None) -> Progress:
        stage, step, psnr = self.model.stage(progress), self.budget.step, self.monitor.psnr
        return Progress(stage, progress, seconds_left, step, psnr, pace, held_out_psnr=self.held_out_psnr)

    def what_is_kept(self) -> str:
        if self.saved_step is None:
            return f"{self.run.folder} is as it was"
        return f"{self.run.folder} keeps its checkpoint of step {self.saved_step}"

    def _failure(self, cause: str, advice: str) -> UserError:
        return UserError(f"{cause}. {self.what_is_kept()}. {advice}.")

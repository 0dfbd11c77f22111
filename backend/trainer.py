"""The training loop: steps, reports and checkpoints."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from ..datasets.errors import UserError
from .batches import Sampler
from .budget import Budget
from .devices import Hardware
from .events import Job, Progress
from .field import Field
from .runs import Position, Run

CHECKPOINT_SECONDS = 60.0
REPORT_SECONDS = 0.25  # a report waits for the device, which a step never does
SAVE_SECONDS, SAVE_BYTES_PER_SECOND = 1.0, 2.5e8  # cautious, and with room for the process to exit
STEPS_AHEAD = 8  # of the device. Unchecked, the host would queue seconds of work and the clock would mean nothing

# Called between steps, to look at the field or to pause. Returns the seconds that are not to count as training.
Attend = Callable[[Run, Field], float]


@dataclass
class Trainer:
    run: Run
    model: Field
    sampler: Sampler
    budget: Budget
    hardware: Hardware
    psnr: float | None = None
    history: list[dict[str, float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.generator = torch.Generator(self.hardware.device)

    def step(self, progress: float) -> tuple[Tensor, Tensor]:
        """The rays' errors and their importance."""
        # Seeding each step leaves no random state to store, and none that is tied to a device.
        self.generator.manual_seed(hash((self.run.config.settings.seed, self.budget.step)) & (1 << 62) - 1)
        batch = self.sampler.draw(self.model.batch_size(progress), self.budget.step, self.generator)
        errors = self.model.fit(batch, progress, self.generator)
        self.sampler.report(errors)
        self.budget.step += 1
        return errors, batch.importance

    def train(self, stop_requested: Callable[[], bool], attend: Attend) -> Job[float]:
        """Run to the end of the budget or until asked to stop, and save. Returns the progress reached."""
        budget, progress = self.budget, self.budget.progress()
        errors, importance = self.step(progress)  # compiles the kernels
        budget.start_pace()
        last_report = last_save = time.monotonic()
        rays = 0
        while (now := budget.progress()) < 1 and not stop_requested():
            progress = max(progress, now)
            errors, importance = self.step(progress)
            rays += len(errors)
            self.hardware.keep_within(STEPS_AHEAD)
            if waited := attend(self.run, self.model):
                budget.started += waited
                last_report += waited
            if time.monotonic() - last_report >= REPORT_SECONDS:
                self._measure(errors, importance)
                budget.save_seconds = SAVE_SECONDS + self.model.checkpoint_bytes() / SAVE_BYTES_PER_SECOND
                pace, last_report, rays = rays / (time.monotonic() - last_report), time.monotonic(), 0
                self.history.append({"step": budget.step, "seconds": round(budget.seconds, 2), "psnr": self.psnr or 0})
                yield Progress(
                    self.model.stage(progress), progress, budget.seconds_left(), budget.step, self.psnr, pace
                )
                if last_report - last_save >= CHECKPOINT_SECONDS and (budget.seconds_left() or math.inf) > 10:
                    self._save(progress)
                    last_report = last_save = time.monotonic()
        self._measure(errors, importance)
        self._save(now)
        yield Progress(self.model.stage(now), now, 0.0 if now == 1 else None, budget.step, self.psnr)
        return now

    def _measure(self, errors: Tensor, importance: Tensor) -> None:
        odds_undone = importance.square()  # hard pixels are drawn more often, which would understate the PSNR
        error = float((errors * odds_undone).sum() / odds_undone.sum())
        if not math.isfinite(error):
            raise UserError(
                f"Training diverged at step {self.budget.step}. The last checkpoint in {self.run.folder} is untouched. "
                "Try another --seed, or --precision float32."
            )
        psnr = -10 * math.log10(max(error, 1e-10))
        self.psnr = round(psnr if self.psnr is None else 0.7 * self.psnr + 0.3 * psnr, 3)

    def _save(self, progress: float) -> None:
        position = Position(self.budget.step, self.budget.seconds, progress, self.budget.settings.seconds or 0)
        self.run.write_checkpoint(self.model, self.sampler.state(), position)
        self.run.append_history(self.history)
        self.history.clear()

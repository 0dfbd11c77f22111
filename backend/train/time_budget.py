"""The one progress value, in [0, 1], from steps or from the clock."""

import math
import time
from dataclasses import dataclass, field

from ..config.train import TrainSettings

ASSUMED_BYTES_PER_SECOND = 2.5e8  # until a save has been timed
SAVE_MARGIN = 1.25
# An earlier save is cheaper, as the grid is smaller, but says less about the last one.
TIMED_SAVE_PROGRESS = 0.2
# Scaling up a small save also scales up its fixed costs. Past this growth, a reserve worth trimming is timed again.
TRUSTED_GROWTH, SHARE_WORTH_TRIMMING = 3, 0.015


@dataclass
class Reserve:
    """The time to hold back at the end, for the step that is under way and for the last save."""

    seconds: float = 0.0
    bytes_per_second: float | None = None
    growth: float = 1.0  # of the checkpoint, since a save was timed
    _timed_size: float = math.inf
    _step_seconds: float = math.inf

    def record_save(self, size: int, seconds: float) -> None:
        size = max(size, 1)
        self.bytes_per_second, self._timed_size, self.growth = size / max(seconds, 1e-3), size, 1.0

    def expect(self, size: int, step_seconds: float) -> None:
        """The lesser of two paces counts, since a step that refines the grid is far slower than the rest."""
        saving = SAVE_MARGIN * size / (self.bytes_per_second or ASSUMED_BYTES_PER_SECOND)
        self.seconds, self._step_seconds = saving + min(step_seconds, self._step_seconds), step_seconds
        self.growth = size / self._timed_size


@dataclass
class Budget:
    settings: TrainSettings  # with either seconds or steps set
    started: float  # on the monotonic clock; for a resumed run, as much earlier as was already spent
    step: int = 0
    resumed_at: float = 0.0  # progress
    reserve: Reserve = field(default_factory=Reserve)
    _first_step: tuple[float, float] | None = field(default=None, init=False)  # its time and progress

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def start_schedule(self) -> None:
        """Loading and compiling use up the budget, but not the schedule, which begins at this call."""
        self._first_step = self.seconds, self.progress()

    def progress(self) -> float:
        if self.settings.seconds is None:
            assert self.settings.steps is not None
            return min(self.step / self.settings.steps, 1.0)
        if self._first_step is None:
            return self.resumed_at
        begin, end = self._first_step[0], self.settings.seconds - self.reserve.seconds
        share = (self.seconds - begin) / (end - begin) if end > begin else 1.0
        return 1.0 if share >= 1 else self.resumed_at + (1 - self.resumed_at) * share

    def seconds_left(self) -> float | None:
        if self.settings.seconds is not None:
            return max(self.settings.seconds - self.seconds, 0.0)
        if self._first_step is None or (gained := self.progress() - self._first_step[1]) <= 0:
            return None
        return (self.seconds - self._first_step[0]) / gained * (1 - self.progress())

    def save_is_due(self, last_save: float) -> bool:
        """Each interval, and early in a timed run to learn how long saving takes. Never just before the end."""
        due = self.seconds - last_save >= self.settings.checkpoint_seconds
        if self.settings.seconds is None:
            return due
        reserve, total = self.reserve, self.settings.seconds
        untimed = reserve.bytes_per_second is None and self.progress() >= TIMED_SAVE_PROGRESS
        outgrown = reserve.growth > TRUSTED_GROWTH and reserve.seconds > SHARE_WORTH_TRIMMING * total
        return (due or untimed or outgrown) and total - self.seconds > 2 * reserve.seconds

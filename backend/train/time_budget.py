"""A run's budget in steps or seconds. It gives the progress, in [0, 1], that drives every training schedule."""

import math
import time
from dataclasses import dataclass, field

from ..config.train import TrainSettings

RENDER_COST = 0.7  # of a whole image, in training steps of a field that trains on whole images
ASSUMED_BYTES_PER_SECOND = 2.5e8  # the speed of saving, until a save has been timed
SAVE_MARGIN = 1.25  # a safety factor on the estimated time of the final save
# A timed run saves at this progress, to measure the speed of saving. An earlier save would be cheaper, as the grid is
# smaller, but it would predict the final save less well.
TIMED_SAVE_PROGRESS = 0.2
# Extrapolating from a small save multiplies its fixed costs too, which overestimates the reserve. A save is therefore
# timed again once the checkpoint has grown by this factor, if the reserve exceeds this fraction of the budget.
MAX_TRUSTED_GROWTH, LARGE_RESERVE_FRACTION = 3, 0.015


@dataclass
class Reserve:
    """The time to hold back at the end, for the step that is under way and for the last save."""

    seconds: float = 0.0
    bytes_per_second: float | None = None
    growth: float = 1.0  # the factor by which the checkpoint has grown since a save was timed
    _timed_size: float = math.inf
    _previous_step_seconds: float = math.inf

    def record_save(self, size: int, seconds: float) -> None:
        size = max(size, 1)
        self.bytes_per_second, self._timed_size, self.growth = size / max(seconds, 1e-3), size, 1.0

    def update_estimate(self, size: int, step_seconds: float, renders: int = 0) -> None:
        """Update the reserve for a checkpoint of `size` bytes, the latest time per step, and some last renders."""
        save_seconds = SAVE_MARGIN * size / (self.bytes_per_second or ASSUMED_BYTES_PER_SECOND)
        # A step that refines the grid is far slower than the rest, so the lesser of the last two step times is used.
        self.seconds = save_seconds + min(step_seconds, self._previous_step_seconds) * (1 + renders * RENDER_COST)
        self._previous_step_seconds = step_seconds
        self.growth = size / self._timed_size


@dataclass
class Budget:
    """The training that a run is allowed, and how much of it is spent."""

    settings: TrainSettings  # these have either seconds or steps set
    started: float  # on the monotonic clock; a resumed run backdates this by the seconds already spent
    step: int = 0
    resumed_at: float = 0.0  # the progress at which the run was resumed
    reserve: Reserve = field(default_factory=Reserve)
    _schedule_start: tuple[float, float] | None = field(default=None, init=False)  # (seconds, progress)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def start_schedule(self) -> None:
        """Start measuring progress. Loading and compiling spend the budget, but do not advance the progress."""
        self._schedule_start = self.seconds, self.progress()

    def progress(self) -> float:
        if self.settings.seconds is None:
            assert self.settings.steps is not None
            return min(self.step / self.settings.steps, 1.0)
        if self._schedule_start is None:
            return self.resumed_at
        begin, end = self._schedule_start[0], self.settings.seconds - self.reserve.seconds
        fraction = (self.seconds - begin) / (end - begin) if end > begin else 1.0
        return 1.0 if fraction >= 1 else self.resumed_at + (1 - self.resumed_at) * fraction

    def seconds_left(self) -> float | None:
        if self.settings.seconds is not None:
            return max(self.settings.seconds - self.seconds, 0.0)
        if self._schedule_start is None or (gained := self.progress() - self._schedule_start[1]) <= 0:
            return None
        return (self.seconds - self._schedule_start[0]) / gained * (1 - self.progress())

    def save_is_due(self, last_save: float) -> bool:
        """Return whether to write a checkpoint, given the `seconds` at which the last one was written.

        One is due after each interval. A timed run also saves to measure the speed of saving, but never just before
        its final save.
        """
        due = self.seconds - last_save >= self.settings.checkpoint_seconds
        if self.settings.seconds is None:
            return due
        reserve, total = self.reserve, self.settings.seconds
        never_timed = reserve.bytes_per_second is None and self.progress() >= TIMED_SAVE_PROGRESS
        timing_is_stale = reserve.growth > MAX_TRUSTED_GROWTH and reserve.seconds > LARGE_RESERVE_FRACTION * total
        return (due or never_timed or timing_is_stale) and total - self.seconds > 2 * reserve.seconds

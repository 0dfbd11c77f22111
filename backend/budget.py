"""The one progress value, in [0, 1], from steps or from the clock."""

import time
from dataclasses import dataclass, field

from .settings import TrainSettings


@dataclass
class Budget:
    settings: TrainSettings  # with either seconds or steps set
    started: float  # on the monotonic clock; for a resumed run, as much earlier as was already spent
    step: int = 0
    resumed_at: float = 0.0  # progress
    save_seconds: float = 0.0  # held back at the end
    _first_step: tuple[float, float] | None = field(default=None, init=False)  # its time and progress

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    def start_pace(self) -> None:
        """Loading and compiling use up the budget, but not the schedule, which begins at this call."""
        self._first_step = self.seconds, self.progress()

    def progress(self) -> float:
        if self.settings.seconds is None:
            assert self.settings.steps is not None
            return min(self.step / self.settings.steps, 1.0)
        if self._first_step is None:
            return self.resumed_at
        begin, end = self._first_step[0], self.settings.seconds - min(self.save_seconds, 0.2 * self.settings.seconds)
        share = (self.seconds - begin) / (end - begin) if end > begin else 1.0
        return 1.0 if share >= 1 else self.resumed_at + (1 - self.resumed_at) * share

    def seconds_left(self) -> float | None:
        if self.settings.seconds is not None:
            return max(self.settings.seconds - self.seconds, 0.0)
        if self._first_step is None or (gained := self.progress() - self._first_step[1]) <= 0:
            return None
        return (self.seconds - self._first_step[0]) / gained * (1 - self.progress())

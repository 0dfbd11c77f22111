"""Small pictures of a field in training, taken seldom enough to cost it little."""

import math
import time

from .events import outcome_of
from .raw_frames import Frame
from .viewing import Viewer

SIDE, SECONDS = 256, 0.3  # at most
SHARE = 0.03  # of the time


class Glimpses:
    def __init__(self, interval: float) -> None:
        self.interval, self._next = interval, 0.0

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def take(self, viewer: Viewer) -> tuple[Frame, str]:
        """Of a view that training never sees, if there is one. Also returns the view's split."""
        started, splits = time.monotonic(), viewer.dataset.splits
        split = next(split for split in ("val", "test", "train") if split in splits)
        camera = splits[split][0].camera
        camera = camera.downscaled(math.ceil(max(camera.width, camera.height) / SIDE))
        frame = outcome_of(viewer.render(camera, SECONDS))
        # The first also compiles kernels, which says nothing of what the next will cost.
        cost = time.monotonic() - started if self._next else 0
        self._next = time.monotonic() + max(self.interval, cost / SHARE)
        return frame, split

"""Work on finished frames, done while the next ones render."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import torch

from ...datasets.cameras import Camera

PIXELS_AT_ONCE = 1 << 25  # comparing a frame with its truth takes about 60 bytes a pixel


@contextmanager
def frame_pool(cameras: list[Camera]) -> Iterator[Callable[..., None]]:
    """Yields `submit(function, *arguments)`, which waits if the threads fall behind. Their errors are raised here."""
    largest = max(camera.width * camera.height for camera in cameras)
    threads = max(1, min(torch.get_num_threads(), PIXELS_AT_ONCE // largest))
    waiting: deque[Future[None]] = deque()

    def submit(function: Callable[..., None], *arguments: object) -> None:
        waiting.append(pool.submit(function, *arguments))
        if len(waiting) > 2 * threads:
            waiting.popleft().result()

    with ThreadPoolExecutor(threads) as pool:
        yield submit
        for work in waiting:
            work.result()

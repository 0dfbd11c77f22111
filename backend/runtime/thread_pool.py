"""A thread pool that saves or scores finished frames while the next ones render."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import torch

from ...datasets.cameras import Camera

MAX_CONCURRENT_PIXELS = 1 << 25  # comparing a frame with its true image takes about 60 bytes a pixel


@contextmanager
def frame_pool(cameras: list[Camera]) -> Iterator[Callable[..., None]]:
    """Yield `submit(function, *arguments)`, which runs a function in the pool and blocks if the threads fall behind.

    The cameras' sizes limit the number of threads, to bound the memory in use. A function's error is raised by a later
    `submit`, or at the end of the block.
    """
    largest = max(camera.width * camera.height for camera in cameras)
    threads = max(1, min(torch.get_num_threads(), MAX_CONCURRENT_PIXELS // largest))
    pending: deque[Future[None]] = deque()

    def submit(function: Callable[..., None], *arguments: object) -> None:
        pending.append(pool.submit(function, *arguments))
        if len(pending) > 2 * threads:
            pending.popleft().result()

    with ThreadPoolExecutor(threads) as pool:
        yield submit
        for future in pending:
            future.result()

"""Work on finished frames, done while the next ones render."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager

import torch


@contextmanager
def backlog() -> Iterator[Callable[..., None]]:
    """Yields `submit(function, *arguments)`, which waits if the threads fall behind. Their errors are raised here."""
    threads = torch.get_num_threads()
    waiting: deque[Future[None]] = deque()

    def submit(function: Callable[..., None], *arguments: object) -> None:
        waiting.append(pool.submit(function, *arguments))
        if len(waiting) > 2 * threads:
            waiting.popleft().result()

    with ThreadPoolExecutor(threads) as pool:
        yield submit
        for work in waiting:
            work.result()

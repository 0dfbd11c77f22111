"""Following a job in a terminal: a tqdm bar for each stage, and a Ctrl-C or SIGTERM that lets training save."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from .errors import system_error_context
from .events import Job, Notice, Progress, Result

BAR = "{desc:<19} {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
LOGGED_SECONDS = 10  # between updates when stderr is a file


def follow(job: Job[Result], quiet: bool = False) -> Result:
    """Run a job to its end, showing its events on stderr."""
    from tqdm import tqdm  # not at the top, where `--help` would wait for it

    bar, stage = None, None
    try:
        with system_error_context(), closing(job):
            while True:
                event = next(job)
                if quiet:
                    continue
                if isinstance(event, Notice):
                    tqdm.write(event.text, sys.stderr)
                    continue
                if bar is None or event.stage != stage:
                    if bar is not None:
                        bar.close()
                    stage, interval = event.stage, 0.1 if sys.stderr.isatty() else LOGGED_SECONDS
                    bar = tqdm(
                        desc=stage, total=1.0, bar_format=BAR, mininterval=interval, miniters=0, dynamic_ncols=True
                    )
                bar.set_postfix_str(_details(event), refresh=False)
                bar.update(min(event.fraction, 1.0) - bar.n)
                if event.fraction >= 1:
                    bar.close()
    except StopIteration as done:
        result: Result = done.value
        return result
    finally:
        if bar is not None:
            bar.close()


def _details(progress: Progress) -> str:
    from tqdm import tqdm

    parts = []
    if progress.seconds_left:
        days, seconds = divmod(progress.seconds_left, 86400)
        parts.append(f"{days + seconds / 86400:.1f} days left" if days else f"{tqdm.format_interval(seconds)} left")
    if progress.psnr is not None:
        parts.append(f"training PSNR {progress.psnr:.2f}")
    if progress.rays_per_second is not None:
        parts.append(f"{tqdm.format_sizeof(progress.rays_per_second)} rays/s")
    return ", ".join(parts)


@contextmanager
def deferred_interrupt() -> Iterator[Callable[[], bool]]:
    """Turn Ctrl-C and SIGTERM into a flag, and act on it once the block has ended. A second Ctrl-C does not wait."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():  # only the main thread gets signals
        yield lambda: False
        return

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def note(number: int, _: object) -> None:
        received.append(number)
        if number == signal.SIGINT:  # SIGTERM often comes twice, from a scheduler and then from torchrun
            restore()

    previous = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield lambda: bool(received)
    finally:
        restore()
    if signal.SIGTERM in received:
        signal.raise_signal(signal.SIGTERM)
    if received:
        raise KeyboardInterrupt

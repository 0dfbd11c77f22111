"""Running a job in a terminal: a progress bar for each stage, and signal handling that lets training save first."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from .errors import system_error_context
from .events import Job, Notice, Progress, Result
from .streams import TolerantStream

BAR_FORMAT = "{desc:<19} {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
LOG_INTERVAL_SECONDS = 10  # the time between a bar's updates when stderr is not a terminal
# These ask a process to end. SIGHUP comes when its terminal closes, and SIGBREAK is Windows' Ctrl-Break.
ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


def run_in_terminal(job: Job[Result], quiet: bool = False) -> Result:
    """Run a job to its end and return its result. Unless `quiet`, show its progress and notices on stderr."""
    from tqdm import tqdm  # importing it at the top would slow `--help`

    bar, stage = None, None
    stderr: Any = TolerantStream(sys.stderr)  # a job must outlive whoever reads its progress
    try:
        with system_error_context(), closing(job):
            while True:
                event = next(job)
                if quiet:
                    continue
                if isinstance(event, Notice):
                    tqdm.write(event.text, stderr)
                    continue
                if bar is None or event.stage != stage:
                    if bar is not None:
                        bar.close()
                    stage, interval = event.stage, 0.1 if stderr.isatty() else LOG_INTERVAL_SECONDS
                    bar = tqdm(
                        file=stderr,
                        desc=stage,
                        total=1.0,
                        bar_format=BAR_FORMAT,
                        mininterval=interval,
                        miniters=0,
                        dynamic_ncols=True,
                    )
                bar.set_postfix_str(_bar_postfix(event), refresh=False)
                bar.update(min(event.fraction, 1.0) - bar.n)
                if event.fraction >= 1:
                    bar.close()
    except StopIteration as done:
        result: Result = done.value
        return result
    finally:
        if bar is not None:
            bar.close()


def _bar_postfix(progress: Progress) -> str:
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
    """Defer Ctrl-C and the ending signals until the block ends. A second Ctrl-C interrupts at once.

    Yields a function that tells whether a signal has arrived, so that the block can save its work and end early.
    """
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():  # only the main thread gets signals
        yield lambda: False
        return

    def restore_handlers() -> None:
        for signum, handler in previous.items():
            signal.signal(signum, handler)

    def on_signal(signum: int, _: object) -> None:
        received.append(signum)
        # A second SIGTERM is deferred too, because one often comes from a scheduler and then another from torchrun.
        if signum == signal.SIGINT:
            restore_handlers()

    # A hang-up that nohup has made the process ignore must not stop training.
    wanted = [signal.SIGINT, *(each for each in ENDING_SIGNALS if signal.getsignal(each) != signal.SIG_IGN)]
    previous = {signum: signal.signal(signum, on_signal) for signum in wanted}
    try:
        yield lambda: bool(received)
    finally:
        restore_handlers()
    if ending := [signum for signum in received if signum != signal.SIGINT]:
        signal.raise_signal(ending[0])
    if received:
        raise KeyboardInterrupt

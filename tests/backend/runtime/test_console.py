import io
import signal
import sys

import pytest

from nerfsmith.backend.runtime.console import deferred_interrupt, run_in_terminal
from nerfsmith.backend.runtime.events import Notice, Progress


class BrokenPipe(io.StringIO):
    def write(self, text):
        raise BrokenPipeError

    def flush(self):
        raise BrokenPipeError


@pytest.mark.parametrize("stderr", [BrokenPipe(), None])
def test_a_job_goes_on_when_stderr_is_closed(monkeypatch, stderr):
    def job():
        yield from (Progress("Working", 0.5), Notice("Half way"), Progress("Working", 1))
        return 7

    monkeypatch.setattr(sys, "stderr", stderr)
    assert run_in_terminal(job()) == 7


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGHUP")
@pytest.mark.parametrize("nohup", [False, True])
def test_a_hang_up_waits_for_the_save_unless_it_is_ignored(nohup):
    order = []
    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN if nohup else lambda *_: order.append("ended"))
    try:
        with pytest.raises(KeyboardInterrupt), deferred_interrupt() as interrupted:
            signal.raise_signal(signal.SIGHUP)
            order.append("saved" if interrupted() else "went on")
            signal.raise_signal(signal.SIGINT)
    finally:
        signal.signal(signal.SIGHUP, previous)
    assert order == (["went on"] if nohup else ["saved", "ended"])

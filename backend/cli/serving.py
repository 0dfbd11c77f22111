"""The command that the add-on starts."""

import faulthandler
import signal
from collections.abc import Iterable, Iterator
from io import BufferedReader
from pathlib import Path
from typing import Any

from ..runtime.console import ENDING_SIGNALS
from ..runtime.errors import system_error_context
from ..runtime.processes import take_stdin

SHUTDOWN_TIMEOUT_SECONDS = 300  # the time that training has to save after stdin closes


def serve(events: Path = Path("nerfsmith-events.jsonl")) -> None:
    """Run JSON requests from stdin until it closes. The Blender add-on starts this.

    Args:
        events: The file to append events to.
    """
    from ..server.server import Server

    server = Server(events)
    for signum in ENDING_SIGNALS:  # as when the user logs out
        if signal.getsignal(signum) != signal.SIG_IGN:
            signal.signal(signum, lambda *_: server.queue.close())
    with system_error_context():
        server.serve(_with_shutdown_timeout(BufferedReader(take_stdin())))


def _with_shutdown_timeout(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the lines, and then start a timer that ends the process if it has not exited in time."""
    yield from lines
    # The client has gone, so nothing else would end a server that hangs. This is safe because checkpoints are atomic.
    faulthandler.dump_traceback_later(SHUTDOWN_TIMEOUT_SECONDS, exit=True)


COMMANDS: dict[str, Any] = {"serve": serve}

"""The command that the add-on starts."""

import faulthandler
from collections.abc import Iterable, Iterator
from io import BufferedReader
from pathlib import Path
from typing import Any

from ..runtime.errors import system_error_context
from ..runtime.processes import take_stdin

SECONDS_TO_SAVE = 300


def serve(events: Path = Path("nerfsmith-events.jsonl")) -> None:
    """Run JSON requests from stdin until it closes. The Blender add-on starts this.

    Args:
        events: The file to append events to.
    """
    from ..server.server import Server

    with system_error_context():
        Server(events).serve(_then_a_deadline(BufferedReader(take_stdin())))


def _then_a_deadline(lines: Iterable[bytes]) -> Iterator[bytes]:
    yield from lines
    # Nobody is left to end a server that hangs now. A checkpoint is never half written, so this is safe.
    faulthandler.dump_traceback_later(SECONDS_TO_SAVE, exit=True)


COMMANDS: dict[str, Any] = {"serve": serve}

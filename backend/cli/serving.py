"""The command that the add-on starts."""

import sys
from pathlib import Path
from typing import Any

from ..failures import explained_failures


def serve(events: Path = Path("nerfsmith-events.jsonl")) -> None:
    """Run JSON requests from stdin until it closes. The Blender add-on starts this.

    Args:
        events: The file to append events to.
    """
    from ..server import Server

    with explained_failures():
        Server(events).serve(sys.stdin.buffer)


COMMANDS: dict[str, Any] = {"serve": serve}

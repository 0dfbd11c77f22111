"""Output streams that may close while a job runs, as when a terminal hangs up or a pipe's reader ends."""

from contextlib import suppress
from typing import Any, TextIO


class TolerantStream:
    """A text stream that drops what it cannot write. `stream` is None in a process that was started without it."""

    def __init__(self, stream: TextIO | None, errors: tuple[type[Exception], ...] = (OSError, ValueError)) -> None:
        self._stream, self._errors = stream, errors

    def write(self, text: str) -> int:
        if self._stream is not None:
            with suppress(*self._errors):
                self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        if self._stream is not None:
            with suppress(*self._errors):
                self._stream.flush()

    def isatty(self) -> bool:
        with suppress(*self._errors):
            return self._stream is not None and self._stream.isatty()
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

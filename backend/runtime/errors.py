"""Handling failures of the machine, such as a lack of memory or an unusable file, so that a user can act on them."""

from collections.abc import Callable
from types import TracebackType

from ...datasets.errors import Hint, UserError
from .events import Job, Notice, Result

# Running out of memory is recognised by the error's text. torch on a CPU, and Quadrants on any device, raise a plain
# RuntimeError for it, and this file must not import torch for its exception class.
OUT_OF_MEMORY_PHRASES = ("out of memory", "out_of_memory", "can't allocate memory", "not enough memory", "alloc_failed")
OUT_OF_MEMORY_HINT = Hint("Close other programs, or use a larger {downscale} or {device cpu}.")


def is_out_of_memory(error: BaseException | None) -> bool:
    if isinstance(error, MemoryError):
        return True
    return isinstance(error, RuntimeError) and any(phrase in str(error).lower() for phrase in OUT_OF_MEMORY_PHRASES)


def retry_on_out_of_memory(work: Callable[[], Result], reduce_memory: Callable[[], str]) -> Job[Result]:
    """Call `work` until it fits in memory, with a call of `reduce_memory` after each failure.

    `reduce_memory` returns a sentence about what it reduced, or raises if it can reduce nothing more.
    """
    while True:
        try:
            return work()
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
        # This is outside the handler, because the exception's traceback keeps the failed attempt's tensors alive.
        yield Notice(f"Out of memory. {reduce_memory()}")


class system_error_context:
    """A context manager that turns running out of memory, or an OSError about a file, into a UserError.

    It is a class and not a generator, because a job's StopIteration has to pass through it.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if is_out_of_memory(error):
            raise UserError("Out of memory.", OUT_OF_MEMORY_HINT) from error
        if isinstance(error, OSError) and error.filename:
            raise UserError(
                f"Cannot use {error.filename}: {error.strerror}.", "Check the path and its rights."
            ) from error

"""Failures of the machine, put in words that a user can act on."""

from collections.abc import Callable
from types import TracebackType

from ...datasets.errors import Hint, UserError
from .events import Job, Notice, Result

# torch is not imported for this, and on a CPU it raises a plain RuntimeError, as Quadrants does anywhere.
OUT_OF_MEMORY = ("out of memory", "out_of_memory", "can't allocate memory", "not enough memory", "alloc_failed")
OUT_OF_MEMORY_HINT = Hint("Close other programs, or use a larger {downscale} or {device cpu}.")


def is_out_of_memory(error: BaseException | None) -> bool:
    in_words = isinstance(error, RuntimeError) and any(words in str(error).lower() for words in OUT_OF_MEMORY)
    return in_words or isinstance(error, MemoryError)


def retry_on_out_of_memory(work: Callable[[], Result], reduce_memory: Callable[[], str]) -> Job[Result]:
    """Try `work` until it fits. `reduce_memory` says what it gave up, or raises if nothing is left."""
    while True:
        try:
            return work()
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
        # Outside the handler, whose traceback holds on to the tensors of the failed attempt.
        yield Notice(f"Out of memory. {reduce_memory()}")


class system_error_context:  # not a generator, as a job's StopIteration has to pass through it
    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if is_out_of_memory(error):
            raise UserError("Out of memory.", OUT_OF_MEMORY_HINT) from error
        if isinstance(error, OSError) and error.filename:
            raise UserError(f"Cannot use {error.filename}: {error.strerror}. Check the path and its rights.") from error

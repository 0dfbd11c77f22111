"""Handling failures of the machine, such as a lack of memory or an unusable file, so that a user can act on them."""

from collections.abc import Callable
from contextlib import closing
from types import TracebackType

from ...datasets.errors import SETTING, Hint, Message, UserError
from .events import Job, Notice, Result

# Running out of memory is recognised by the error's text. torch on a CPU, and Quadrants on any device, raise a plain
# RuntimeError for it, and this file must not import torch for its exception class.
OUT_OF_MEMORY_PHRASES = ("out of memory", "out_of_memory", "can't allocate memory", "not enough memory", "alloc_failed")
# Each job has its own settings that save memory.
TRAIN_MEMORY_HINT = Hint("Or use a larger {downscale}.")
RENDER_MEMORY_HINT = Hint("Or use a larger {render.downscale}.")
EXPORT_MEMORY_HINT = Hint("Or use a lower {resolution}.")
GPU_MEMORY_HINT = Hint("Or use {device cpu}.")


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

    It is a class and not a generator, because a job's StopIteration has to pass through it. `memory_hints` name the
    job's settings that save memory.
    """

    def __init__(self, *memory_hints: Hint) -> None:
        self.memory_hints = memory_hints

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if is_out_of_memory(error):
            on_gpu = [GPU_MEMORY_HINT] if "cuda" in str(error).lower() else []
            raise UserError("Out of memory.", "Close other programs.", *self.memory_hints, *on_gpu) from error
        if isinstance(error, OSError) and error.filename:
            raise UserError(
                f"Cannot use {error.filename}: {error.strerror}.", "Check the path and its rights."
            ) from error


def with_memory_hint(job: Job[Result], hint: Hint) -> Job[Result]:
    """Run a job, and give `hint` if it runs out of memory."""
    with system_error_context(hint):
        return (yield from job)


def with_hints_for(job: Job[Result], is_offered: Callable[[str], bool]) -> Job[Result]:
    """Run a job as a part of another command, without the hints that name a setting which that command lacks."""

    def reworded(message: Message) -> Message:
        def applies(hint: str | Hint) -> bool:
            return isinstance(hint, str) or all(map(is_offered, SETTING.findall(hint.template)))

        return Message(message.cause, *filter(applies, message.hints))

    try:
        with closing(job):
            while True:
                event = next(job)
                if isinstance(event, Notice) and isinstance(event.text, Message):
                    event = Notice(reworded(event.text))
                yield event
    except StopIteration as done:
        result: Result = done.value
        return result
    except UserError as error:
        raise type(error)(reworded(error.message)) from error

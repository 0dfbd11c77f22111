"""Failures of the machine, put in words that a user can act on."""

from types import TracebackType

from ..datasets.errors import UserError


class explained_failures:  # not a generator, as a job's StopIteration has to pass through it
    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        # torch is not imported for this, and on a CPU it raises a plain RuntimeError.
        by_torch = isinstance(error, RuntimeError) and any(
            words in str(error) for words in ("out of memory", "can't allocate memory")
        )
        if isinstance(error, MemoryError) or by_torch:
            raise UserError(
                "Out of memory. Close other programs, or use a larger --downscale or --device cpu."
            ) from error
        if isinstance(error, OSError) and error.filename:
            raise UserError(f"Cannot use {error.filename}: {error.strerror}. Check the path and its rights.") from error

"""The folder that a capture fills, perhaps with other shards at work in it."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ...backend.config.capture import Shard
from ...backend.io.output_dir import OVERWRITE_HINTS
from ...datasets.errors import UserError
from ...datasets.files import locked, remove_temp_files, writing_to
from .record import RECORD, Record, capture_dir

WAIT_SECONDS = 0.1


def earlier_record(out: Path) -> Record | None:
    """Refuses a folder that holds anything but a capture."""
    with writing_to(out):
        return Record.read(out) if capture_dir(out).holds_output() else None


@contextmanager
def working_in(out: Path, shard: Shard) -> Iterator[None]:
    """A whole capture is shard 1 of 1."""
    with locked(out, _part(shard)):
        yield


@contextmanager
def in_turn(out: Path) -> Iterator[None]:
    """For the work that is no one shard's: the record and the camera files. Waits for the others."""
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(locked(out, "record"))
                break
            except UserError as error:
                if error.__cause__ is not None:  # the lock is not taken, but cannot be written
                    raise
                time.sleep(WAIT_SECONDS)
        yield


def claim(out: Path, record: Record, shard: Shard, overwrite: bool) -> None:
    """Begin `record`'s capture, or join the same one begun earlier. Any other is replaced only if asked."""
    with in_turn(out):
        earlier = earlier_record(out)
        difference = record.difference_from(earlier) if earlier else ""
        if difference and not overwrite:
            raise UserError(f"{out} already holds a capture {difference}.", *OVERWRITE_HINTS)
        # Every shard of a farm gets the same options, and must not erase what the others have begun.
        replacing = earlier is not None and overwrite and (bool(difference) or shard.count == 1)
        _refuse_rivals(out, shard, alone=replacing)
        capture_dir(out).require_inside(record.paths(out))
        owned = earlier.files if earlier else []
        added = sorted(set(record.files) - set(owned))
        capture_dir(out).require_free(sorted(record.paths(out)), earlier.paths(out) if earlier else ())
        if replacing:
            _remove(out, owned)
        elif earlier:
            if earlier.complete and not added and all((out / name).exists() for name in owned):
                return
            record.files = [*owned, *added]
        record.write(out)
        clear_drafts([out / RECORD])


def clear_drafts(paths: Iterable[Path]) -> None:
    """Remove what a killed process left half written of these files."""
    names = defaultdict(set)
    for path in paths:
        names[path.parent].add(path.name)
    for folder in names:
        remove_temp_files(folder, names[folder])


def _part(shard: Shard) -> str:
    return f"shard-{shard.number}-of-{shard.count}"


def _refuse_rivals(out: Path, shard: Shard, alone: bool) -> None:
    """Shards of another count would render the same views. Taking a lock also clears it away if its holder died."""
    for path in out.glob(".nerfsmith-shard-*.lock"):
        part = path.stem.removeprefix(".nerfsmith-")
        if part != _part(shard) and (alone or not part.endswith(f"-of-{shard.count}")):
            with locked(out, part):
                pass


def _remove(out: Path, names: list[str]) -> None:
    """Camera files go first: without them, a half-removed capture is not taken for a dataset."""
    paths = sorted((out / name for name in names), key=lambda path: path.suffix == ".png")
    clear_drafts(paths)
    for path in paths:
        with writing_to(path):
            path.unlink(missing_ok=True)
    for folder in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):  # it holds something of the user's
            (out / folder).rmdir()

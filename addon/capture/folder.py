"""Locking and claiming a capture's output folder, which several shards may write to at once."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ...backend.config.capture import Shard
from ...backend.io.output_dir import OVERWRITE_HINTS
from ...datasets.errors import UserError
from ...datasets.files import explain_write_errors, lock_folder, remove_temp_files
from .record import RECORD, Record, capture_dir

WAIT_SECONDS = 0.1


def existing_record(out: Path) -> Record | None:
    """Return the record of the capture in `out`, or None if there is none. Refuse a folder of other files."""
    with explain_write_errors(out):
        return Record.read(out) if capture_dir(out).holds_output() else None


@contextmanager
def shard_lock(out: Path, shard: Shard) -> Iterator[None]:
    """Lock this shard's views, or fail if another process holds the lock. An unsharded capture is shard 1 of 1."""
    with lock_folder(out, _lock_name(shard)):
        yield


@contextmanager
def shared_files_lock(out: Path) -> Iterator[None]:
    """Wait for the lock on the files that all shards share: the record and the camera files."""
    with ExitStack() as stack:
        while True:
            try:
                stack.enter_context(lock_folder(out, "record"))
                break
            except UserError as error:
                if error.__cause__ is not None:  # the lock file cannot be written, so waiting would not help
                    raise
                time.sleep(WAIT_SECONDS)
        yield


def claim_folder(out: Path, record: Record, shard: Shard, overwrite: bool) -> None:
    """Start the capture that `record` describes, or join it if the folder already holds the same capture.

    A different capture is replaced only if `overwrite` is set.
    """
    with shared_files_lock(out):
        existing = existing_record(out)
        difference = record.difference_from(existing) if existing else ""
        if difference and not overwrite:
            raise UserError(f"{out} already holds a capture {difference}.", *OVERWRITE_HINTS)
        # All shards on a render farm get the same options, so `overwrite` must not erase the other shards' images.
        replacing = existing is not None and overwrite and (bool(difference) or shard.count == 1)
        _require_no_conflicting_shards(out, shard, exclusive=replacing)
        capture_dir(out).require_inside(record.paths(out))
        owned = existing.files if existing else []
        added = sorted(set(record.files) - set(owned))
        capture_dir(out).require_free(sorted(record.paths(out)), existing.paths(out) if existing else ())
        if replacing:
            _remove_files(out, owned)
        elif existing:
            if existing.complete and not added and all((out / name).exists() for name in owned):
                return
            record.files = [*owned, *added]
        record.write(out)
        remove_temp_files_of([out / RECORD])


def remove_temp_files_of(paths: Iterable[Path]) -> None:
    """Remove the temp files that a killed process left while it wrote any of `paths`."""
    names = defaultdict(set)
    for path in paths:
        names[path.parent].add(path.name)
    for folder in names:
        remove_temp_files(folder, names[folder])


def _lock_name(shard: Shard) -> str:
    return f"shard-{shard.number}-of-{shard.count}"


def _require_no_conflicting_shards(out: Path, shard: Shard, exclusive: bool) -> None:
    """Fail if a shard of a different shard count is running, because it would render the same views.

    With `exclusive`, fail if any other shard is running. Testing a lock also removes it if its process has died.
    """
    for path in out.glob(".nerfsmith-shard-*.lock"):
        name = path.stem.removeprefix(".nerfsmith-")
        if name != _lock_name(shard) and (exclusive or not name.endswith(f"-of-{shard.count}")):
            with lock_folder(out, name):
                pass


def _remove_files(out: Path, names: list[str]) -> None:
    """Remove a capture's files, and any subfolders that this leaves empty.

    Camera files go first, so that a half-removed capture is never mistaken for a dataset.
    """
    paths = sorted((out / name for name in names), key=lambda path: path.suffix == ".png")
    remove_temp_files_of(paths)
    for path in paths:
        with explain_write_errors(path):
            path.unlink(missing_ok=True)
    for folder in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):  # the folder still holds the user's own files
            (out / folder).rmdir()

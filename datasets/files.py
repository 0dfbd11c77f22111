"""Atomic writes, folder locks and JSON files, so that a crash, a second process or a mistyped path loses nothing."""

import errno
import json
import os
import re
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from .errors import UserError

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

MAX_JSON_BYTES = 128 << 20  # A transforms file of 100,000 views is under 100 MB.
TEMP_FILE_PATTERN = re.compile(r"\.(?P<stem>.+)\.\d+\.partial(?P<suffix>\.[^.]*)?")
RETRY_PAUSES = (0.02, 0.05, 0.1, 0.2, 0.5, 1, 1, 1)  # in seconds

Result = TypeVar("Result")


class WriteError(UserError):
    """A file could not be written."""


@contextmanager
def explain_write_errors(path: Path) -> Iterator[None]:
    """Turn an OSError in the block into a WriteError that says that `path` cannot be written."""
    try:
        yield
    except OSError as error:
        disk_full = error.errno in (errno.ENOSPC, errno.EDQUOT, None)
        hint = "Free some space or choose another place." if disk_full else "Choose a place that you may write to."
        raise WriteError(f"Cannot write {path}: {error.strerror or error}.", hint) from error


def retry_while_held(operation: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function that renames, removes or opens a file, and repeat it for a few seconds while it is refused.

    On Windows, a virus scanner or a search indexer opens each new file for a moment, and that blocks all three.
    """
    for pause in RETRY_PAUSES:
        with suppress(PermissionError):
            return operation(*arguments)
        time.sleep(pause)
    return operation(*arguments)


@contextmanager
def atomic_write(target: Path) -> Iterator[Path]:
    """Write `target` atomically: yield a temp file's path, and rename it to `target` if the block succeeds.

    The temp file is in the same folder and has the same suffix.
    """
    temp_file = target.with_name(f".{target.stem}.{os.getpid()}.partial{target.suffix}")
    try:
        with explain_write_errors(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            yield temp_file
            retry_while_held(temp_file.replace, target)
    finally:
        with suppress(OSError):
            temp_file.unlink()


def remove_temp_files(folder: Path, of: Collection[str] | None = None) -> None:
    """Remove the temp files that killed processes left in `folder` during an atomic write.

    Subfolders are not searched. If `of` is given, only the temp files for those file names are removed. A running
    process's temp files look the same, so the caller must hold the lock that covers them.
    """
    for path in folder.glob(".*.partial*"):
        match = TEMP_FILE_PATTERN.fullmatch(path.name)
        if match and (of is None or match["stem"] + (match["suffix"] or "") in of):
            with explain_write_errors(path):
                path.unlink(missing_ok=True)


@contextmanager
def lock_folder(folder: Path, part: str = "") -> Iterator[None]:
    """Hold an exclusive lock on `folder`, or on one named part of it, or raise UserError if it is already held.

    The operating system frees the lock if the process dies. A folder that has to be created for the lock is removed
    again if the block leaves it empty.
    """
    path = folder / f".nerfsmith{part and '-' + part}.lock"
    with explain_write_errors(folder):
        created = [each for each in (folder, *folder.parents) if not each.exists()]
        descriptor = _try_lock(path)
    if descriptor is None:
        raise UserError(f"Another process is writing to {folder}.", "Wait for it, stop it, or choose another folder.")
    try:
        yield
    finally:
        if sys.platform == "win32":  # Windows cannot remove a file that is open.
            os.close(descriptor)
        with suppress(OSError):
            path.unlink()
            for each in created:
                each.rmdir()
        if sys.platform != "win32":  # Unlocking any earlier could remove the next holder's lock file.
            os.close(descriptor)


def _try_lock(path: Path) -> int | None:
    """Open and lock the file at `path`. Return its descriptor, or None if the lock is already held."""
    while True:
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o666)
        try:
            if sys.platform == "win32":
                msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            else:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            os.close(descriptor)
            return None
        except OSError:  # Some cluster file systems have no locks. Work goes ahead on them without one.
            return descriptor
        with suppress(FileNotFoundError):  # The last holder may have removed the file before this process locked it.
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor
        os.close(descriptor)


def write_json(path: Path, content: Any) -> None:
    with atomic_write(path) as temp_file:
        temp_file.write_text(json.dumps(content, indent=2), encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_JSON_BYTES:
            raise UserError(
                f"{path} is over the limit of {MAX_JSON_BYTES >> 20} MB for a JSON file.", "Check the path."
            )
        return json.loads(path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error
    except (RecursionError, ValueError) as error:
        raise UserError(f"{path} is not valid JSON ({error}).", "Repair it or export it again.") from error

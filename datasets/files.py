"""Writing files so that a crash, a second process or a mistyped path loses nothing."""

import errno
import json
import os
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .errors import UserError

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

MAX_JSON_BYTES = 128 << 20  # a transforms file of 100,000 views is under 100 MB
DRAFT = re.compile(r"\.(?P<stem>.+)\.\d+\.partial(?P<suffix>\.[^.]*)?")


@contextmanager
def writing_to(place: Path) -> Iterator[None]:
    """Put the block's failures to write in words, as failures at `place`."""
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, None)
        advice = "Free some space or choose another place" if full else "Choose a place that you may write to"
        raise UserError(f"Cannot write {place}: {error.strerror or error}. {advice}.") from error


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path beside `target`, with its suffix, that takes its place once the block has written it."""
    draft = target.with_name(f".{target.stem}.{os.getpid()}.partial{target.suffix}")
    try:
        with writing_to(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def remove_temp_files(folder: Path, of: Collection[str] | None = None) -> None:
    """Clear what killed processes left of `replacing` in this one folder: for all files, or for those named.

    A live process's drafts look the same, so hold the lock that covers these files.
    """
    for path in folder.glob(".*.partial*"):
        match = DRAFT.fullmatch(path.name)
        if match and (of is None or match["stem"] + (match["suffix"] or "") in of):
            with writing_to(path):
                path.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path, part: str = "") -> Iterator[None]:
    """Be the only writer of `folder`, or of one named part of it. The system frees the lock if the process dies.

    The folder is made if need be, and removed again if the block leaves it empty.
    """
    path = folder / f".nerfsmith{part and '-' + part}.lock"
    with writing_to(folder):
        made = [place for place in (folder, *folder.parents) if not place.exists()]
        descriptor = _acquire(path)
    if descriptor is None:
        raise UserError(f"Another process is writing to {folder}. Wait for it, stop it, or choose another folder.")
    try:
        yield
    finally:
        if sys.platform == "win32":  # which removes no file that anyone has open
            os.close(descriptor)
        with suppress(OSError):
            path.unlink()
            for place in made:
                place.rmdir()
        if sys.platform != "win32":  # only now, or the file removed might be the next holder's
            os.close(descriptor)


def _acquire(path: Path) -> int | None:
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
        except OSError:  # some cluster file systems have no locks, which is no reason to refuse all work on them
            return descriptor
        with suppress(FileNotFoundError):  # its last holder may have removed it between the opening and the locking
            if os.path.samestat(os.fstat(descriptor), path.stat()):
                return descriptor
        os.close(descriptor)


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=2), encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        if path.stat().st_size > MAX_JSON_BYTES:
            raise UserError(f"{path} is over the limit of {MAX_JSON_BYTES >> 20} MB for a JSON file. Check the path.")
        return json.loads(path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (RecursionError, ValueError) as error:
        raise UserError(f"{path} is not valid JSON ({error}). Repair it or export it again.") from error

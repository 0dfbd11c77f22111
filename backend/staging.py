"""Replacing several files of a folder as one, so that no kill leaves some new and some old.

The files are written into a draft folder, and one rename makes it ready. From then on they count as written, and
whoever opens the folder next moves into place any that are still waiting.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..datasets.errors import UserError
from ..datasets.files import writing_to

DRAFT, READY = ".checkpoint.partial", ".checkpoint.ready"


@contextmanager
def replacing_together(folder: Path) -> Iterator[Path]:
    """Yield a folder whose files will replace their namesakes in `folder`. An empty file removes its namesake.

    The caller holds the lock on `folder`.
    """
    draft = folder / DRAFT
    try:
        with writing_to(folder):
            discard_draft(folder)
            draft.mkdir()
            yield draft
            for path in _files(draft):
                with path.open("rb+") as file:
                    os.fsync(file.fileno())  # else a power cut could keep the rename and lose the content
            draft.rename(folder / READY)
    finally:
        discard_draft(folder)
    finish_replacing(folder)


def discard_draft(folder: Path) -> None:
    shutil.rmtree(folder / DRAFT, ignore_errors=True)


def finish_replacing(folder: Path) -> None:
    """Needs no lock: each move is atomic, and one that another process has made is skipped."""
    ready = folder / READY
    if not ready.is_dir():
        return
    with writing_to(folder):
        for path in _files(ready):
            target = folder / path.relative_to(ready)
            if ready.is_symlink() or not target.parent.resolve().is_relative_to(folder.resolve()):
                raise UserError(f"A link in {folder} leads {target.name} out of the folder. Remove the link.")
            with suppress(FileNotFoundError):
                if path.stat().st_size:
                    target.parent.mkdir(exist_ok=True)
                    path.replace(target)
                else:
                    target.unlink(missing_ok=True)
                    path.unlink()
    for place, _, _ in os.walk(ready, topdown=False):
        with suppress(OSError):
            Path(place).rmdir()


def _files(folder: Path) -> list[Path]:
    return [Path(place, name) for place, _, names in os.walk(folder) for name in names]

"""Writing files so that a crash or a mistyped path loses nothing."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import UserError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path beside `target`, with its suffix, that takes its place once the block has written it."""
    draft = target.with_name(f".{target.stem}.{os.getpid()}.partial{target.suffix}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        yield draft
        draft.replace(target)
    except OSError as error:
        raise UserError(f"Cannot write {target}: {error.strerror}. Free some space or choose another place.") from error
    finally:
        if draft.exists():
            draft.unlink()


def write_json(path: Path, content: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(content, indent=2), encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON ({error}). Repair it or export it again.") from error


def holds_earlier_output(folder: Path, record: str, kind: str, overwrite: bool) -> bool:
    """False for a vacant folder, and True for one with an earlier `kind` that may be replaced. Refuses the rest.

    A command knows its own output by the file `record`. File managers' hidden files do not count.
    """
    if not folder.exists() or (folder.is_dir() and all(entry.name.startswith(".") for entry in folder.iterdir())):
        return False
    if not (folder / record).is_file():
        raise UserError(f"{folder} holds files that are not a {kind}. Choose a new or empty folder.")
    if not overwrite:
        raise UserError(f"{folder} already holds a {kind}. Choose another folder, or replace it with --overwrite.")
    return True

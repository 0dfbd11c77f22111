"""Paths as callers give them."""

from pathlib import Path

PathLike = str | Path


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)

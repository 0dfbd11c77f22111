"""The API's functions that read a dataset without training on it."""

from pathlib import Path
from typing import Any

from ...datasets.format_names import WritableFormat
from ..config.train import SpaceKind, TrainSettings
from ..config.validation import require_choice
from ..runtime.console import run_in_terminal
from .running import PathLike, optional_path


def inspect(
    dataset: PathLike,
    *,
    picture: PathLike | None = None,
    train_on_all: bool = False,
    space: SpaceKind = "auto",
    background: str = "auto",
    up: str = "auto",
    overwrite: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Describe a dataset as `train` would read it. `picture` is a PNG file to draw its cameras in."""
    settings = TrainSettings(train_on_all=train_on_all, space=space, background=background, up=up)
    from ..jobs.inspect import inspect as job

    return run_in_terminal(job(Path(dataset), settings, optional_path(picture), overwrite), quiet)


def convert(
    dataset: PathLike, out: PathLike, *, to: WritableFormat, overwrite: bool = False, quiet: bool = False
) -> dict[str, Any]:
    """Write a dataset into the folder `out` in another format, with copies of its images."""
    require_choice("to", to, WritableFormat)
    from ..jobs.convert import convert as job

    return run_in_terminal(job(Path(dataset), to, Path(out), overwrite), quiet)

"""Helpers that the API's functions share: converting their arguments, and running a job with or without torchrun."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

from ..runtime.console import run_in_terminal
from ..runtime.events import Job, Result
from ..runtime.process_group import SINGLE_PROCESS, ProcessGroup

PathLike = str | Path
Settings = TypeVar("Settings")


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def merge_settings(settings_type: type[Settings], settings: Any, changes: dict[str, Any]) -> Settings:
    """Return `settings`, or the defaults if it is None, with the keyword arguments in `changes` applied."""
    paths = {name for name, annotation in get_type_hints(settings_type).items() if Path in get_args(annotation)}
    values = {name: optional_path(value) if name in paths else _to_builtin(value) for name, value in changes.items()}
    return settings_type(**values) if settings is None else replace(settings, **values)


def run_in_group(job: Callable[[ProcessGroup], Job[Result]], request: object, torchrun: bool, quiet: bool) -> Result:
    """Run a job in all of torchrun's processes if `torchrun` is set, and otherwise in this process alone.

    Every process must have the same `request`. Only the main process shows progress.
    """
    from ..runtime.torchrun import join_process_group

    group = join_process_group() if torchrun else SINGLE_PROCESS
    return run_in_terminal(group.run_together(request, job(group)), quiet or not group.is_main)


def _to_builtin(value: Any) -> Any:
    """Convert NumPy values to Python's own types, and lists to tuples.

    A parameter sweep often passes NumPy values, which neither torch's seeding nor JSON accepts. Sequences must be
    tuples to compare equal with the settings that a run has stored.
    """
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(value) if isinstance(value, list) else value

"""Helpers that the API's functions share: converting their arguments, and running a job with or without torchrun."""

from collections.abc import Callable
from dataclasses import is_dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, cast

from ...datasets.errors import UserError
from ..config.validation import field_types, typed_value
from ..runtime.console import run_in_terminal
from ..runtime.events import Job, Result
from ..runtime.process_group import SINGLE_PROCESS, ProcessGroup

PathLike = str | Path
Settings = TypeVar("Settings")


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def merge_settings(settings_type: type[Settings], settings: Any, changes: dict[str, Any]) -> Settings:
    """Return `settings`, or the defaults if it is None, with the keyword arguments in `changes` applied.

    As on the command line, the options of a nested settings class, such as `Method`, need no prefix.
    """
    if settings is not None and not isinstance(settings, settings_type):
        raise UserError(f"settings is {settings!r}.", f"Give a {settings_type.__name__}, or keyword arguments.")
    types = field_types(settings_type)
    values = {name: typed_value(settings_type, name, value) for name, value in changes.items() if name in types}
    known = list(types)
    for name, kind in types.items():
        if isinstance(kind, type) and is_dataclass(kind):
            known += field_types(kind)
            if nested := {key: value for key, value in changes.items() if key in field_types(kind)}:
                values[name] = merge_settings(kind, values.get(name, getattr(settings, name, None)), nested)
    for name in changes:
        if name not in known:
            similar = (f"Did you mean {each}?" for each in get_close_matches(name, known, 1))
            raise UserError(f"{name} is not one of the {settings_type.__name__}.", *similar)
    return settings_type(**values) if settings is None else replace(cast(Any, settings), **values)


def run_in_group(job: Callable[[ProcessGroup], Job[Result]], request: object, torchrun: bool, quiet: bool) -> Result:
    """Run a job in all of torchrun's processes if `torchrun` is set, and otherwise in this process alone.

    Every process must have the same `request`. Only the main process shows progress.
    """
    from ..runtime.torchrun import join_process_group

    group = join_process_group() if torchrun else SINGLE_PROCESS
    return run_in_terminal(group.run_together(request, job(group)), quiet or not group.is_main)

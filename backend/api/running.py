"""What the verbs share: taking their settings, and following a job that torchrun's processes may share."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

from ..runtime.console import follow
from ..runtime.events import Job, Result
from ..runtime.process_group import SINGLE_PROCESS, ProcessGroup

Settings = TypeVar("Settings")


def settled(kind: type[Settings], settings: Any, changes: dict[str, Any]) -> Settings:
    """`settings`, or else the defaults, with the keywords that were given beside them."""
    paths = {name for name, hint in get_type_hints(kind).items() if Path in get_args(hint)}
    plain = {name: optional_path(value) if name in paths else _plain(value) for name, value in changes.items()}
    return kind(**plain) if settings is None else replace(settings, **plain)


def follow_together(job: Callable[[ProcessGroup], Job[Result]], request: object, torchrun: bool, quiet: bool) -> Result:
    from ..runtime.torchrun import join_process_group

    group = join_process_group() if torchrun else SINGLE_PROCESS
    return follow(group.run_together(request, job(group)), quiet or not group.is_main)


def _plain(value: Any) -> Any:
    """A sweep's values are often NumPy's, which neither torch's seeds nor JSON take. A stored centre is a tuple."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(value) if isinstance(value, list) else value


PathLike = str | Path


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)

"""Checks that raise a UserError for a setting with an invalid value. The numeric checks accept None."""

import math
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from ...datasets.errors import UserError

TYPE_NAMES = {bool: "True or False", int: "a whole number", float: "a number", str: "text", Path: "a path"}

field_types: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def require_types(settings: object) -> None:
    """Require that each field of a dataclass has its annotated type, and store it as `typed_value` returns it."""
    for name in field_types(type(settings)):
        object.__setattr__(settings, name, typed_value(type(settings), name, getattr(settings, name)))


def typed_value(settings_type: type, name: str, value: object) -> Any:
    """Return a field's value as its annotated type, if that loses nothing: 1e3 is a whole number, but 1.5 is not.

    A parameter sweep often passes NumPy values, which neither torch's seeding nor JSON accepts. Sequences must be
    tuples to compare equal with the settings that a run has stored.
    """
    annotation = field_types(settings_type)[name]
    try:
        return _converted(value, annotation)
    except TypeError:
        raise UserError(f"{name} is {value!r}.", f"Give {_describe(annotation)}.") from None


def require_choice(name: str, value: object, choices: object) -> None:
    """Require one of the values of `choices`, which is a Literal type."""
    if value not in get_args(choices):
        raise UserError(f"{name} is {value!r}.", f"Choose one of: {', '.join(get_args(choices))}.")


def require_positive(name: str, value: float | None) -> None:
    if value is not None and not 0 < value < math.inf:
        raise UserError(f"{name} is {value}.", "Give a number above zero.")


def require_range(name: str, value: float | None, low: float, high: float) -> None:
    """Require a value from `low` to `high`, inclusive."""
    if value is not None and not low <= value <= high:
        raise UserError(f"{name} is {value}.", f"Give a number from {low:,} to {high:,}.")


def _converted(value: Any, annotation: Any) -> Any:
    """Raises TypeError for a value of another type. `require_choice` checks the value of a Literal."""
    value = value.tolist() if hasattr(value, "tolist") else value
    origin, arguments = get_origin(annotation), get_args(annotation)
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if origin in (Union, UnionType):
        for option in arguments:
            with suppress(TypeError):
                return _converted(value, option)
    elif origin is tuple:
        if isinstance(value, Iterable) and not isinstance(value, str | bytes | dict):
            items = list(value)
            kinds = arguments[:1] * len(items) if arguments[-1] is ... else arguments
            if len(kinds) == len(items):
                return tuple(map(_converted, items, kinds))
    elif annotation is int:
        if is_number and value % 1 == 0:
            return int(value)
    elif annotation is float:
        if is_number:
            return value
    elif annotation is bool and value in (0, 1):
        return bool(value)
    elif annotation is str and is_number:  # a size may be given as 800 or as "800x600"
        return str(value)
    elif annotation is Path and isinstance(value, str | os.PathLike):
        return Path(value)
    elif isinstance(value, str if origin is Literal else origin or annotation):
        return value
    raise TypeError(value)


def _describe(annotation: Any) -> str:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return " or ".join(_describe(option) for option in arguments if option is not NoneType)
    if origin is Literal:
        return f"one of: {', '.join(arguments)}"
    if origin is tuple:
        count = "" if arguments[-1] is ... else f"{len(arguments)} "
        return f"a list of {count}values, each {_describe(arguments[0])}"
    return TYPE_NAMES.get(annotation) or f"a {annotation.__name__}"

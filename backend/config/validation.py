"""Checks that refuse a setting with a value that it cannot have. A setting that is None is left alone by the ranges."""

import math
from typing import get_args

from ...datasets.errors import UserError


def require_choice(name: str, value: object, choices: object) -> None:
    """`choices` is a Literal type."""
    if value not in get_args(choices):
        raise UserError(f"{name} is {value!r}.", f"Choose one of: {', '.join(get_args(choices))}.")


def require_positive(name: str, value: float | None) -> None:
    if value is not None and not 0 < value < math.inf:
        raise UserError(f"{name} is {value}.", "Give a number above zero.")


def require_range(name: str, value: float | None, low: float, high: float) -> None:
    """Both ends are allowed."""
    if value is not None and not low <= value <= high:
        raise UserError(f"{name} is {value}.", f"Give a number from {low:,} to {high:,}.")

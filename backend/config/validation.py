"""Checks that raise a UserError for a setting with an invalid value. The numeric checks accept None."""

import math
from typing import get_args

from ...datasets.errors import UserError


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

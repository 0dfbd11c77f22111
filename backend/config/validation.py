"""Refusing a setting that is out of range."""

import math
from typing import get_args

from ...datasets.errors import UserError


def require_choice(name: str, value: object, choices: object) -> None:
    if value not in get_args(choices):
        raise UserError(f"{name} is {value!r}. Choose one of: {', '.join(get_args(choices))}.")


def require_positive(name: str, value: float | None) -> None:
    if value is not None and not 0 < value < math.inf:
        raise UserError(f"{name} is {value}. Give a number above zero.")

"""The values that the settings `background` and `up` can have. Standard library only."""

import math
import re

from ...datasets.errors import UserError

Vector = tuple[float, float, float]

BACKGROUNDS = "auto", "transparent", "masks", "scene"
NAMED_COLOURS = {"white": "#ffffff", "black": "#000000"}


def parse_colour(text: str) -> Vector:
    code = NAMED_COLOURS.get(text, text)
    if not re.fullmatch(r"#[0-9a-fA-F]{6}", code):
        raise UserError(
            f"background is {text!r}.", f"Choose one of: {', '.join((*BACKGROUNDS, *NAMED_COLOURS))}, or #rrggbb."
        )
    red, green, blue = bytes.fromhex(code[1:])
    return red / 255, green / 255, blue / 255


def parse_up(text: str) -> Vector | None:
    """Read an axis such as -y, or a direction such as 0.1,-1,0, as a unit vector. Returns None for auto."""
    if text == "auto":
        return None
    if axis := re.fullmatch(r"([+-]?)([xyz])", text.lower()):
        text = ",".join(f"{axis[1]}1" if name == axis[2] else "0" for name in "xyz")
    try:
        x, y, z = map(float, text.split(","))
    except ValueError:
        x = y = z = 0.0
    if not 0 < (length := math.hypot(x, y, z)) < math.inf:
        raise UserError(f"up is {text!r}.", "Give auto, an axis such as +z or -y, or a direction such as 0.1,-1,0.")
    return x / length, y / length, z / length

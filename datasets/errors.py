"""Errors and notices for the user. Each has a cause, and hints about what to do next.

A hint that names a setting is a `Hint`, so that the command line can spell the setting as an option and the panel as a
control. Only a `Hint` is ever rewritten, so a file name that looks like an option stays as it is.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

SETTING = re.compile(r"\{([^{}]+)\}")
SPECIAL_OPTIONS = {
    "length": "--seconds or --steps",
    "inspect": "`nerfsmith inspect`",
    "viewer": "--for",
    "viewer blender": "--for blender",
}

# Gives an interface's words for a setting, or None if that interface does not have the setting.
Spelling = Callable[[str], str | None]


@dataclass(frozen=True)
class Hint:
    """A sentence with settings in braces, such as "Use a larger {downscale} or {device cpu}."

    Where commands share a setting's name but not its meaning, the command comes first, as in {render.downscale}. The
    template must not contain a user's text.
    """

    template: str

    def spelt(self, spelling: Spelling) -> str:
        """The sentence in one interface's words. It is empty if that interface lacks one of the settings."""
        words = {setting: spelling(setting) for setting in SETTING.findall(self.template)}
        return SETTING.sub(lambda match: str(words[match[1]]), self.template) if all(words.values()) else ""


def as_option(setting: str) -> str:
    """The command line's spelling of a setting."""
    return SPECIAL_OPTIONS.get(setting) or "--" + setting.rpartition(".")[2].replace("_", "-")


class Message(str):
    """A cause and its hints. As a string, it is worded for the command line."""

    cause: str
    hints: tuple[str | Hint, ...]

    def __new__(cls, cause: str, *hints: str | Hint) -> Self:
        message = super().__new__(cls, _joined(cause, hints, as_option))
        message.cause, message.hints = cause, hints
        return message

    def spelt(self, spelling: Spelling) -> str:
        return _joined(self.cause, self.hints, spelling)


class UserError(Exception):
    """A problem that the user can fix. `cause` says what is wrong and in which file, and `hints` say what to do."""

    def __init__(self, cause: str, *hints: str | Hint) -> None:
        if isinstance(cause, Message):
            hints, cause = (*cause.hints, *hints), cause.cause
        self.cause, self.hints, self.message = cause, hints, Message(cause, *hints)
        super().__init__(self.message)


def _joined(cause: str, hints: tuple[str | Hint, ...], spelling: Spelling) -> str:
    sentences = (hint.spelt(spelling) if isinstance(hint, Hint) else hint for hint in hints)
    return " ".join(filter(None, [cause, *sentences]))

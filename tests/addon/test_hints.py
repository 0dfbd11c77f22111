"""A hint names a setting, which each interface spells in its own way."""

import ast
import re
from pathlib import Path

import nerfsmith
from nerfsmith.addon.hints import CONTROLS, for_the_panel
from nerfsmith.backend.cli.commands import COMMANDS
from nerfsmith.backend.runtime.events import Failed, decode_event, encode_event
from nerfsmith.datasets.errors import SETTING, SPECIAL_OPTIONS, Hint, UserError

ROOT = Path(nerfsmith.__file__).parent
ERROR = UserError(
    "my {seed} --steps/run is too large.",
    "Free {some} memory.",
    Hint("Use a larger {downscale} or {device cpu}."),
    Hint("Try {precision float32} or {render.downscale}."),
)


def calls_of(*names):
    paths = (path for package in ("addon", "backend", "datasets") for path in (ROOT / package).rglob("*.py"))
    nodes = (node for path in paths for node in ast.walk(ast.parse(path.read_text("utf-8"))))
    return [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) in names]


def test_the_command_line_names_options_and_the_panel_names_its_controls():
    start = "my {seed} --steps/run is too large. Free {some} memory. Use a larger "
    assert str(ERROR) == start + "--downscale or --device cpu. Try --precision float32 or --downscale."
    assert for_the_panel(ERROR.message) == start + "Downscale or Device: CPU."


def test_hints_survive_a_workers_event_encoding():
    _, event = decode_event(encode_event(1, Failed(ERROR.message)))
    again = UserError(event.message)
    assert (again.cause, again.hints, str(again)) == (ERROR.cause, ERROR.hints, str(ERROR))


def test_every_hint_names_only_real_settings_and_every_control_is_named():
    templates = [call.args[0].value for call in calls_of("Hint") if call.args]  # fails for one that is not a literal
    named = {setting for template in templates for setting in SETTING.findall(template)}
    classes = [getattr(nerfsmith, name) for name in nerfsmith.__all__ if name.endswith(("Settings", "Method"))]
    options = {name for owner in (*classes, *COMMANDS.values()) for name in owner.__annotations__}
    assert len(named) > 15 and CONTROLS.keys() <= named
    assert {setting.split()[0].rpartition(".")[2] for setting in named} <= options | SPECIAL_OPTIONS.keys()


def test_no_message_spells_an_option_itself():
    """An option in a message's own text would reach panel users, who have no command line."""
    messages = [ast.unparse(call) for call in calls_of("UserError", "Message", "Notice", "Hint")]
    assert len(messages) > 200 and [text for text in messages if re.search(r"--[a-z]", text)] == []

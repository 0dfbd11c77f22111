"""The command line. Each command hands its options to the Python API; tyro reads the help from the docstrings."""

import os
import sys

import tyro
from tyro.conf import FlagCreatePairsOff, OmitArgPrefixes

from ...datasets.errors import UserError
from ..runtime.environment import TORCHRUN_MARK, place_in_torchrun, prepare_command
from . import capturing, checking, datasets, results, serving, training

COMMANDS = (
    capturing.COMMANDS | datasets.COMMANDS | training.COMMANDS | results.COMMANDS | serving.COMMANDS | checking.COMMANDS
)
ABOUT = "Capture NeRF datasets in Blender, train them, and render or export the result."
STYLE = (FlagCreatePairsOff, OmitArgPrefixes)


def main(as_module: bool = False) -> None:
    """Only `-m nerfsmith` joins torchrun's job. The program `nerfsmith` may be the child of someone else's."""
    if not as_module:
        os.environ.pop(TORCHRUN_MARK, None)
    prepare_command()
    if place_in_torchrun()[0]:  # the first process speaks for all
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    try:
        _run(sys.argv[1:])
    except UserError as error:
        print(f"nerfsmith: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


def _run(words: list[str]) -> None:
    if words and words[0] in COMMANDS:  # much quicker than letting tyro study every command first
        tyro.cli(COMMANDS[words[0]], prog=f"nerfsmith {words[0]}", args=words[1:], config=STYLE)
    else:
        tyro.extras.subcommand_cli_from_dict(COMMANDS, prog="nerfsmith", description=ABOUT, args=words, config=STYLE)

"""Choosing and running a command. Each command passes its options to the Python API.

tyro builds the options from each command's signature, and the `--help` text from its docstring.
"""

import os
import sys

import tyro
from tyro.conf import FlagCreatePairsOff, OmitArgPrefixes

from ...datasets.errors import UserError
from ..runtime.environment import TORCHRUN_VARIABLE, prepare_cli_process, rank_and_world_size
from . import capturing, checking, datasets, results, serving, training

COMMANDS = (
    capturing.COMMANDS | datasets.COMMANDS | training.COMMANDS | results.COMMANDS | serving.COMMANDS | checking.COMMANDS
)
DESCRIPTION = "Capture NeRF datasets in Blender, train them, and render or export the result."
TYRO_CONFIG = (FlagCreatePairsOff, OmitArgPrefixes)


def run_command_line(as_module: bool) -> None:
    if not as_module:
        os.environ.pop(TORCHRUN_VARIABLE, None)
    prepare_cli_process()
    rank, _ = rank_and_world_size()
    if rank != 0:  # only the main process prints results
        _discard_stdout()
    try:
        _run_command(_with_up_joined(sys.argv[1:]))
        print(end="", flush=True)
    except BrokenPipeError:  # whoever was to read the result has gone, as `head` does
        _discard_stdout()
        sys.exit(141)  # as a shell reports SIGPIPE
    except UserError as error:
        print(f"nerfsmith: {error}", file=sys.stderr)
        sys.exit(2)


def _discard_stdout() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def _with_up_joined(args: list[str]) -> list[str]:
    """Turn `--up -y` into `--up=-y`, since tyro would take a value with a minus sign for an option."""
    joined: list[str] = []
    for word in args:
        if joined[-1:] == ["--up"] and word != "-h" and not word.startswith("--"):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return joined


def _run_command(args: list[str]) -> None:
    if args and args[0] in COMMANDS:  # this is much quicker than letting tyro build a parser for every command
        tyro.cli(COMMANDS[args[0]], prog=f"nerfsmith {args[0]}", args=args[1:], config=TYRO_CONFIG)
    else:
        tyro.extras.subcommand_cli_from_dict(
            COMMANDS, prog="nerfsmith", description=DESCRIPTION, args=args, config=TYRO_CONFIG
        )

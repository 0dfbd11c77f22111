"""The command line. Each command hands its options to the Python API; tyro reads the help from the docstrings."""

import sys

import tyro
from tyro.conf import FlagCreatePairsOff, OmitArgPrefixes

from ...datasets.errors import UserError
from ..environment import prepare_command
from . import capturing, checking, datasets, results, serving, training

COMMANDS = (
    capturing.COMMANDS | datasets.COMMANDS | training.COMMANDS | results.COMMANDS | serving.COMMANDS | checking.COMMANDS
)


def main() -> None:
    prepare_command()
    try:
        tyro.extras.subcommand_cli_from_dict(
            COMMANDS,
            prog="nerfsmith",
            description="Capture NeRF datasets in Blender, train them, and render or export the result.",
            config=(FlagCreatePairsOff, OmitArgPrefixes),
        )
    except UserError as error:
        print(f"nerfsmith: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)

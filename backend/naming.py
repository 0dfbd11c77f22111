"""Naming a folder after each of several inputs. Standard library only."""

from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from ..datasets.errors import UserError


def folder_names(inputs: Sequence[Path], kind: str, short_name: Callable[[Path], str]) -> dict[Path, str]:
    """The short name, or where that is shared, as much of the path as tells it apart. Some disks ignore case."""
    paths = {given.absolute(): given for given in inputs}
    names: dict[Path, str] = {}
    for length in range(max(len(path.parts) for path in paths)):
        offers = {path: "-".join(path.parts[1:][-length:]) if length else short_name(path) for path in paths}
        takers = Counter(name.casefold() for name in offers.values())
        taken = {name.casefold() for name in names.values()} | {"", ".", ".."}
        for path, name in offers.items():
            if path not in names and takers[name.casefold()] == 1 and name.casefold() not in taken:
                names[path] = name
    if alike := [str(given) for path, given in paths.items() if path not in names]:
        raise UserError(f"These {kind} would share a folder: {', '.join(alike)}. Rename one.")
    return {given: names[path] for path, given in paths.items()}

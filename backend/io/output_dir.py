"""An output folder of many files. A record in it says which are nerfsmith's own, and no others are touched."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from ...datasets.errors import UserError
from ...datasets.files import holds_earlier_output, read_json, remove_drafts, write_json

VERSION = 1


def claim(record: Path, kind: str, planned: list[Path], overwrite: bool, inputs: Collection[Path] = ()) -> None:
    """Clear an earlier `kind` out of the record's folder, which must be locked, and record `planned`."""
    out = record.parent
    earlier = _recorded(record) if holds_earlier_output(out, record.name, kind, overwrite) else set()
    if {path.resolve() for path in inputs} & {path.resolve() for path in (out, *earlier)}:
        raise UserError(f"{out} holds the files that are to be read. Choose another folder.")
    for path in planned:
        if path.exists() and path not in earlier:
            raise UserError(f"{path} was not written by nerfsmith. Move it, or choose another folder.")
    folders = {out, *(path.parent for path in (*earlier, *planned))}
    if links := [folder for folder in folders if not folder.resolve().is_relative_to(out.resolve())]:
        raise UserError(f"{links[0]} is a link that leads out of {out}. Remove it, or choose another folder.")
    for path in earlier:
        path.unlink()
    for folder in folders:
        remove_drafts(folder)
    write_json(record, {"version": VERSION, "files": [path.relative_to(out).as_posix() for path in planned]})


def _recorded(record: Path) -> set[Path]:
    out = record.parent
    match read_json(record):
        case {"files": list(names), **rest} if rest.get("version", VERSION) == VERSION:
            known = set(map(str, names))  # matched against what is there, so that no name can lead out of the folder
            return {path for path in out.rglob("*") if path.is_file() and path.relative_to(out).as_posix() in known}
    raise UserError(f"{record} is damaged or from a newer nerfsmith. Choose another folder.")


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

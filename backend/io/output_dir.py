"""The rules for what a command may write and remove in its output folder.

A command recognises its own earlier output by a record file in the folder. It never replaces any other file, and never
follows a link out of the folder. Standard library only: the add-on imports this.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from ...datasets.errors import Hint, UserError
from ...datasets.files import lock_folder, read_json, remove_temp_files, retry_while_held, write_json
from ..runtime.process_group import ProcessGroup

FILE_LIST_VERSION = 1
OVERWRITE_HINTS = "Choose another folder.", Hint("Or replace it with {overwrite}.")


@dataclass(frozen=True)
class OutputDir:
    """A command's output folder, with the name of the record file that marks the output as that command's."""

    path: Path
    record_name: str
    kind: str  # what the command writes, for messages: "run", "render"

    @property
    def record(self) -> Path:
        return self.path / self.record_name

    def holds_output(self) -> bool:
        """Return whether the folder holds an earlier output. Raises if it holds other files, unless all are hidden."""
        path = self.path
        if not path.exists() or (path.is_dir() and all(entry.name.startswith(".") for entry in path.iterdir())):
            return False
        if not self.record.is_file():
            raise UserError(f"{path} holds files that are not a {self.kind}.", "Choose a new or empty folder.")
        return True

    def require_replaceable(self, overwrite: bool) -> None:
        if self.holds_output() and not overwrite:
            raise UserError(f"{self.path} already holds a {self.kind}.", *OVERWRITE_HINTS)

    def require_free(self, planned: Iterable[Path], owned: Collection[Path]) -> None:
        """Refuse to write where there is a file that the earlier output does not own."""
        for path in planned:
            if path not in owned and path.exists():
                raise UserError(
                    f"{path} is in the way, and was not written by nerfsmith.", "Move it, or choose another folder."
                )

    def require_inside(self, files: Iterable[Path]) -> None:
        """Refuse files that a link or a `..` would put outside the folder."""
        for parent in {path.parent for path in files}:
            if not parent.resolve().is_relative_to(self.path.resolve()):
                raise UserError(
                    f"{self.record} lists files that lead out of the folder, by way of {parent}.",
                    "Remove the link, or choose another folder.",
                )

    def claim(self, planned: list[Path], overwrite: bool, inputs: Collection[Path] = ()) -> None:
        """Remove the earlier output, and record the `planned` files as the new one. The caller holds the lock.

        This is for commands whose record is only a list of files. `inputs` are files that must not be removed.
        """
        self.require_replaceable(overwrite)
        owned = self._listed_files() if self.record.is_file() else set()
        if {path.resolve() for path in inputs} & {path.resolve() for path in (self.path, *owned)}:
            raise UserError(f"{self.path} holds the files that are to be read.", "Choose another folder.")
        self.require_free(planned, owned)
        self.require_inside([*owned, *planned])
        for path in owned:
            retry_while_held(path.unlink)
        for folder in {self.path, *(path.parent for path in (*owned, *planned))}:
            remove_temp_files(folder)
        names = [path.relative_to(self.path).as_posix() for path in planned]
        write_json(self.record, {"version": FILE_LIST_VERSION, "files": names})

    @contextmanager
    def locked_for(self, group: ProcessGroup, prepare: Callable[[], None]) -> Iterator[None]:
        """Lock the folder for a process group. The main process locks it and calls `prepare` while the others wait."""
        with ExitStack() as stack:
            if group.is_main:
                stack.enter_context(lock_folder(self.path))
                prepare()
            group.gather()
            yield

    def _listed_files(self) -> set[Path]:
        match read_json(self.record):
            case {"files": list(names), **rest} if rest.get("version", FILE_LIST_VERSION) == FILE_LIST_VERSION:
                # Names are matched against the files that exist, so that none can lead out of the folder.
                listed, existing = set(map(str, names)), filter(Path.is_file, self.path.rglob("*"))
                return {path for path in existing if path.relative_to(self.path).as_posix() in listed}
        raise UserError(f"{self.record} is damaged or from a newer nerfsmith.", "Choose another folder.")


def folder_names(inputs: Sequence[Path], kind: str, short_name: Callable[[Path], str]) -> dict[Path, str]:
    """Give each input a unique name for its output subfolder. `kind` says what the inputs are, for the error.

    The name is the input's `short_name` if that is unique, and otherwise as many of its path's last parts as make it
    so. Names that differ only in case count as the same, because some file systems ignore case.
    """
    paths = {given.absolute(): given for given in inputs}
    names: dict[Path, str] = {}
    for length in range(max(len(path.parts) for path in paths)):
        candidates = {path: "-".join(path.parts[1:][-length:]) if length else short_name(path) for path in paths}
        counts = Counter(name.casefold() for name in candidates.values())
        taken = {name.casefold() for name in names.values()} | {"", ".", ".."}
        for path, name in candidates.items():
            if path not in names and counts[name.casefold()] == 1 and name.casefold() not in taken:
                names[path] = name
    if clashing := [str(given) for path, given in paths.items() if path not in names]:
        raise UserError(f"These {kind} would share a folder: {', '.join(clashing)}.", "Rename one.")
    return {given: names[path] for path, given in paths.items()}

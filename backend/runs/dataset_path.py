"""How a run refers to its dataset: by a relative path, which survives a copy of both and does not name the user."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath

USER = "<user>"  # this stands in a stored path for the name of the user's home folder


def path_to_store(dataset: Path, run: Path) -> str:
    path = dataset.resolve()
    with suppress(ValueError):  # Windows has no relative path to another drive
        path = Path(os.path.relpath(path, run.resolve()))
    return Path(*(USER if part == _user_name() else part for part in path.parts)).as_posix()


def find_dataset(stored: str, run: Path, holds_this_run: Callable[[Path], bool]) -> Path:
    """Return the folder that a stored path means today, or where it should be if it is not found.

    A run that has moved alone looks for the same path below each folder that it lies in, and below the current one.
    """
    run, text = run.resolve(), stored.replace(USER, _user_name())
    path = PureWindowsPath(text) if PureWindowsPath(text).drive else PurePosixPath(text)
    expected = Path(os.path.normpath(run / text))
    if path.is_absolute():
        names = path.parts[1:]
        # The dataset may have been copied or moved with the run. If the stored folder is still there, only an original
        # of the run beside it shows that, and not a folder of the same name by chance.
        for root in run.parents:
            for shared in range(len(names)):
                nearby, original_root = root.joinpath(*names[shared:]), Path(path.anchor, *names[:shared])
                if nearby == run or not _is_folder(nearby):
                    continue
                if not _is_folder(expected) or holds_this_run(original_root / run.relative_to(root)):
                    return nearby
        return expected
    names = tuple(name for name in path.parts if name != "..")
    candidates = [expected, *(root.joinpath(*names) for root in (*run.parents, Path()) if names)]
    found = (folder.resolve() for folder in candidates if _is_folder(folder))
    return next((folder for folder in found if folder != run), expected)


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (Path.is_dir raises for another user's folder)


def _user_name() -> str:
    try:
        return Path.home().name or USER
    except RuntimeError:  # a container's user may have no home
        return USER

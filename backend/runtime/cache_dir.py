"""Finding a folder for caches that this user can write to, and that no other user can."""

import atexit
import functools
import os
import stat
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from platformdirs import user_cache_path

from ...datasets.errors import UserError

# This is registered on import, so that it runs after Quadrants has written its cache.
_removed_at_exit = ExitStack()
atexit.register(_removed_at_exit.close)


def cache_dir(name: str) -> Path:
    """Create and return the cache folder `name`.

    It is in the user's cache folder. If that is read-only or full, it is in the system's temporary folder.
    """
    for root in (_user_root, _temporary_root, _process_root):
        with suppress(OSError, RuntimeError):  # a RuntimeError means that the user has no home folder
            if (folder := root() / name).is_absolute() and _is_writable(folder):
                return folder
    raise UserError(
        "The cache of compiled kernels cannot be written, in the home folder or in the temporary one.",
        "Free some disk space, or set the environment variable TMPDIR to a folder that you can write to.",
    )


def _user_root() -> Path:
    return user_cache_path("nerfsmith", appauthor=False)


def _temporary_root() -> Path:
    if sys.platform == "win32":  # each user has a temporary folder of their own
        return Path(tempfile.gettempdir(), "nerfsmith-cache")
    root = Path(tempfile.gettempdir(), f"nerfsmith-cache-{os.getuid()}")
    root.mkdir(0o700, exist_ok=True)
    status = root.lstat()
    # The cache holds machine code, so a folder that another user could have filled must not be used.
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise PermissionError(f"{root} is not private")
    return root


@functools.cache
def _process_root() -> Path:
    folder = tempfile.TemporaryDirectory(prefix="nerfsmith-", ignore_cleanup_errors=True)
    return Path(_removed_at_exit.enter_context(folder))


def _is_writable(folder: Path) -> bool:
    """Return whether everything in the folder can be written. A folder that takes no new data raises an OSError."""
    folder.mkdir(parents=True, exist_ok=True)
    probe = folder / f"{os.getpid()}.probe"  # on Windows, `tempfile` retries a refused folder for hours
    try:
        probe.write_bytes(b"0")
    finally:
        probe.unlink(missing_ok=True)
    return all(os.access(path, os.W_OK) or not path.exists() for path in folder.rglob("*"))

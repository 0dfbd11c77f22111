"""File operations on the environment that work beyond Windows' limit on path length.

Some paths in torch's wheel are 170 characters long, and Blender's user folder adds 120. Windows allows 260 unless a
path has the extended-length prefix, which pip does not support. So this module unpacks and removes that wheel's files.
Blender does not use the prefix either, when it removes the add-on or copies its settings, so no long path may stay.
"""

import os
import shutil
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MAX_PATH_LENGTH = 100  # inside site-packages
UNUSED_FOLDERS = ("*.dist-info/licenses", "torch/include")  # licence texts and C++ headers, which nothing loads
LONG_PATHS_ARCHIVE = "long-paths.zip"


def unpack_wheel(wheel: Path, site_packages: Path) -> Iterator[float]:
    """Install a wheel whose files all belong in site-packages. Yield the fraction done about every 2%."""
    with zipfile.ZipFile(wheel) as archive:
        total, done, reported = sum(member.file_size for member in archive.infolist()), 0, 0
        for member in archive.infolist():
            path = Path(archive.extract(member, _long_path(site_packages)))
            if member.external_attr >> 16 & 0o100:  # the owner's execute bit
                path.chmod(0o755)
            done += member.file_size
            if done - reported > total / 50:
                reported = done
                yield done / total


def archive_long_paths(site_packages: Path) -> None:
    """Move the licence texts and headers whose paths are too long into a zip file in their top folder."""
    root = _long_path(site_packages)
    for top in [folder for pattern in UNUSED_FOLDERS for folder in root.glob(pattern)]:
        deepest_first = sorted(
            (Path(folder, name) for folder, folders, files in os.walk(top) for name in folders + files), reverse=True
        )
        if long := [path for path in deepest_first if len(str(path.relative_to(root))) > MAX_PATH_LENGTH]:
            with zipfile.ZipFile(top / LONG_PATHS_ARCHIVE, "a", strict_timestamps=False) as archive:
                for path in long:
                    archive.write(path, path.relative_to(top))
            for path in long:
                (path.rmdir if path.is_dir() else path.unlink)()


@contextmanager
def replacing_folder(folder: Path, backup: Path) -> Iterator[None]:
    """Move `folder` to `backup` while the block rebuilds it, and move it back if the block fails.

    A virtual environment holds absolute paths, so it cannot be built elsewhere and renamed.
    """
    if folder.exists():
        folder.rename(backup)
    try:
        yield
    except BaseException:
        remove_folder(folder)
        if backup.exists():
            backup.rename(folder)
        raise


def remove_folder(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(_long_path(folder))


def bytes_of_wheels(folder: Path) -> int:
    """Return the total size of the wheels under `folder`, in which pip may be moving files at the same time."""
    total = 0
    with suppress(OSError):
        for path in folder.rglob("*.whl"):
            total += path.stat().st_size
    return total


def extended_length(windows_path: str) -> str:
    """Add Windows' extended-length prefix to an absolute path."""
    return "\\\\?\\UNC" + windows_path[1:] if windows_path.startswith("\\\\") else "\\\\?\\" + windows_path


def _long_path(folder: Path) -> Path:
    return Path(extended_length(str(folder.resolve()))) if sys.platform == "win32" else folder

"""The environment's files, some of which lie deeper than Windows allows.

Some names in torch's wheel are 170 characters long, and Blender's user folder adds 120. Windows stops at 260 unless a
path has a special prefix, with which pip does not work. So that wheel is unpacked here, and removed here.
"""

import shutil
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


def unpack_wheel(wheel: Path, site_packages: Path) -> Iterator[float]:
    """Install a wheel whose files all belong in site-packages, yielding the share that is done now and then."""
    with zipfile.ZipFile(wheel) as archive:
        total, done, told = sum(member.file_size for member in archive.infolist()), 0, 0
        for member in archive.infolist():
            path = Path(archive.extract(member, _unlimited(site_packages)))
            if member.external_attr >> 16 & 0o100:
                path.chmod(0o755)
            done += member.file_size
            if done - told > total / 50:
                told = done
                yield done / total


@contextmanager
def replacing_folder(folder: Path, aside: Path) -> Iterator[None]:
    """Make room for the block to build `folder`, which cannot be built elsewhere. If it fails, put the old one back."""
    if folder.exists():
        folder.rename(aside)
    try:
        yield
    except BaseException:
        remove_folder(folder)
        if aside.exists():
            aside.rename(folder)
        raise


def remove_folder(folder: Path) -> None:
    if folder.exists():
        shutil.rmtree(_unlimited(folder))


def bytes_of_wheels(folder: Path) -> int:
    """In a folder that pip is changing meanwhile."""
    total = 0
    with suppress(OSError):
        for path in folder.rglob("*.whl"):
            total += path.stat().st_size
    return total


def extended_length(windows_path: str) -> str:
    return "\\\\?\\UNC" + windows_path[1:] if windows_path.startswith("\\\\") else "\\\\?\\" + windows_path


def _unlimited(folder: Path) -> Path:
    return Path(extended_length(str(folder.resolve()))) if sys.platform == "win32" else folder

"""Where each system keeps Blender, and where a Python environment keeps its programs. Standard library only."""

import os
import re
import shutil
import sys
from pathlib import Path

INSIDE_MACOS_APP = Path("Contents", "MacOS", "Blender")


def environment_program(environment: Path, name: str) -> Path:
    return environment / "Scripts" / f"{name}.exe" if sys.platform == "win32" else environment / "bin" / name


def named_blender(path: Path) -> str | None:
    """The program that a user means by a file, a name on the PATH, Blender's folder or a macOS app."""
    whole = path.expanduser().absolute()
    return _first_program([whole, whole / INSIDE_MACOS_APP, whole / "blender", whole / "blender.exe", path])


def installed_blender() -> str | None:
    """The one on the PATH, or else the newest where the system's installers put it."""
    return _first_program([Path("blender"), *sorted(_usual_places(), key=_version_in, reverse=True)])


def _usual_places() -> list[Path]:
    program_files = [Path(root) for root in map(os.getenv, ("PROGRAMFILES", "PROGRAMFILES(X86)")) if root]
    return [
        *(path for root in program_files for path in root.glob("Blender Foundation/Blender*/blender.exe")),
        *(root / "Steam/steamapps/common/Blender/blender.exe" for root in program_files),
        *(
            app / INSIDE_MACOS_APP
            for root in (Path("/"), Path.home())
            for app in root.glob("Applications/Blender*.app")
        ),
    ]


def _version_in(path: Path) -> tuple[int, int]:
    found = re.search(r"Blender ?(\d+)\.(\d+)", str(path))
    return (int(found[1]), int(found[2])) if found else (0, 0)


def _first_program(candidates: list[Path]) -> str | None:
    return next(filter(None, (shutil.which(str(candidate)) for candidate in candidates)), None)

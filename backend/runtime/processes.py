"""Starting and ending other programs alike on Linux, macOS and Windows. Standard library only."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any

Command = Sequence[str | Path]

NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)  # under Blender, each child would open a console


def run_briefly(command: Command, seconds: float) -> subprocess.CompletedProcess[str]:
    """Run a program for its output. One that cannot start or overruns has failed, and says so on stderr."""
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=seconds,
            creationflags=NO_WINDOW,
        )
    except subprocess.TimeoutExpired:
        return subprocess.CompletedProcess(command, 1, "", f"It gave no answer in {seconds:g} s")
    except OSError as error:
        return subprocess.CompletedProcess(command, 1, "", f"Cannot start {command[0]}: {error.strerror}")


def stderr_tail(ended: subprocess.CompletedProcess[str]) -> str:
    lines = ended.stderr.strip().splitlines()
    return lines[-1].rstrip(".") if lines else f"It ended with exit code {ended.returncode}"


@contextmanager
def process_tree(command: Command, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start a program. If it still runs when the block ends, it is killed with all that it started."""
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, start_new_session=True, creationflags=NO_WINDOW, **options
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                _kill_tree(process.pid)


def take_stdin() -> FileIO:
    """Unbuffered standard input for the caller alone: the rest of the process finds it empty from now on.

    On Windows, while one thread waits on the pipe, a DLL or child process that so much as looks at it hangs.
    """
    private = os.dup(0)
    with Path(os.devnull).open("rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return FileIO(private)


def _kill_tree(leader: int) -> None:
    if sys.platform == "win32":
        run_briefly([Path(os.environ["SYSTEMROOT"], "System32", "taskkill.exe"), "/F", "/T", "/PID", str(leader)], 30)
    else:
        with suppress(ProcessLookupError, PermissionError):  # macOS raises the second for a group that just ended
            os.killpg(leader, signal.SIGKILL)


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

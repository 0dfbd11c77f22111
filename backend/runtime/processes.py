"""Finding, starting and ending other programs, such as Blender, on Linux, macOS and Windows. Standard library only."""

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

# Without this flag, each program that Blender starts on Windows would open a console window.
NO_WINDOW = getattr(subprocess, "CREATE_NO_WINDOW", 0)
BLENDER_IN_MACOS_APP = Path("Contents", "MacOS", "Blender")


def run_with_timeout(command: Command, seconds: float) -> subprocess.CompletedProcess[str]:
    """Run a program and capture its output, with a timeout of `seconds`.

    If the program cannot start or times out, the result has exit code 1 and gives the reason in `stderr`.
    """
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


def stderr_tail(process: subprocess.CompletedProcess[str]) -> str:
    """Return the last line of a process's stderr with no full stop, or else its exit code, to quote in a message."""
    lines = process.stderr.strip().splitlines()
    return lines[-1].rstrip(".") if lines else f"It ended with exit code {process.returncode}"


@contextmanager
def process_tree(command: Command, **options: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Start a program. If it is still running when the block ends, kill it and all its descendants."""
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, start_new_session=True, creationflags=NO_WINDOW, **options
    ) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                _kill_tree(process.pid)


def take_stdin() -> FileIO:
    """Return a private, unbuffered handle on stdin, and redirect the process's own stdin to the null device.

    On Windows, while one thread waits on the stdin pipe, any DLL or child process that touches the pipe hangs.
    """
    private = os.dup(0)
    with Path(os.devnull).open("rb") as devnull:
        os.dup2(devnull.fileno(), 0)
    return FileIO(private)


def venv_program(environment: Path, name: str) -> Path:
    """Return the path of a program in a Python virtual environment."""
    return environment / "Scripts" / f"{name}.exe" if sys.platform == "win32" else environment / "bin" / name


def resolve_blender_path(path: Path) -> str | None:
    """Find the Blender program that a user gave as a file, a name on the PATH, Blender's folder or a macOS app."""
    absolute = path.expanduser().absolute()
    return _first_program(
        [absolute, absolute / BLENDER_IN_MACOS_APP, absolute / "blender", absolute / "blender.exe", path]
    )


def find_installed_blender() -> str | None:
    """Find the Blender on the PATH, or else the newest one in the usual install folders of Windows and macOS."""
    return _first_program([Path("blender"), *sorted(_blender_install_paths(), key=_blender_version, reverse=True)])


def _kill_tree(pid: int) -> None:
    if sys.platform == "win32":
        run_with_timeout([Path(os.environ["SYSTEMROOT"], "System32", "taskkill.exe"), "/F", "/T", "/PID", str(pid)], 30)
    else:
        with suppress(ProcessLookupError, PermissionError):  # macOS raises PermissionError if the group just ended
            os.killpg(pid, signal.SIGKILL)


def _blender_install_paths() -> list[Path]:
    program_files = [Path(root) for root in map(os.getenv, ("PROGRAMFILES", "PROGRAMFILES(X86)")) if root]
    return [
        *(path for root in program_files for path in root.glob("Blender Foundation/Blender*/blender.exe")),
        *(root / "Steam/steamapps/common/Blender/blender.exe" for root in program_files),
        *(
            app / BLENDER_IN_MACOS_APP
            for root in (Path("/"), Path.home())
            for app in root.glob("Applications/Blender*.app")
        ),
    ]


def _blender_version(path: Path) -> tuple[int, int]:
    found = re.search(r"Blender ?(\d+)\.(\d+)", str(path))
    return (int(found[1]), int(found[2])) if found else (0, 0)


def _first_program(candidates: list[Path]) -> str | None:
    return next(filter(None, (shutil.which(str(candidate)) for candidate in candidates)), None)

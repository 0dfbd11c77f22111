"""Find a Python of one of the given versions, or download the first, and print its path.

    python tools/pythons.py 3.13 3.11

uv only does the downloading, because its own search misses the Pythons that pyenv has not made active.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

DOWNLOADS = Path(__file__).resolve().parents[1] / ".pythons"
# Debian's Python cannot make an environment until python3-venv gives it ensurepip.
DESCRIBE = "import ensurepip, json, sys; print(json.dumps(['%d.%d' % sys.version_info[:2], sys.executable]))"


def find_python(versions: Sequence[str]) -> Path | None:
    """Return an installed Python of the first of `versions` that there is."""
    found = (path_if_version(command, version) for version in versions for command in _candidates(version))
    return next(filter(None, found), None)


def download_python(version: str) -> Path | None:
    """Download a Python into the clone with uv, and return it. Return None if that fails."""
    print(f"Python {version} was not found, so uv will download it into {DOWNLOADS}", file=sys.stderr)
    with TemporaryDirectory() as folder:
        python = environment_python(Path(folder))
        only_there = ["--install-dir", str(DOWNLOADS), "--no-bin", "--no-registry", "--no-cache"]
        steps: list[list[str | Path]] = [
            [sys.executable, "-m", "venv", folder],
            [python, "-m", "pip", "install", "--quiet", "uv"],
            [python, "-m", "uv", "python", "install", *only_there, version],
        ]
        return None if any(subprocess.call(step, stdout=sys.stderr) for step in steps) else find_python([version])


def environment_python(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def path_if_version(command: Sequence[str | Path], version: str) -> Path | None:
    """Return the path of the Python that `command` starts, if it works and has this version."""
    variables = {**os.environ, "PYENV_VERSION": version}  # pyenv's shims then start that version, if it is installed
    try:
        output = subprocess.check_output([*command, "-I", "-c", DESCRIBE], env=variables, stderr=subprocess.DEVNULL)
        its_version, path = json.loads(output)
    except (OSError, subprocess.CalledProcessError, ValueError):
        return None
    return Path(path) if its_version == version else None


def _candidates(version: str) -> Iterator[list[str | Path]]:
    yield [sys.executable]
    for folder in os.get_exec_path():
        if program := shutil.which(f"python{version}", path=folder):
            yield [program]
    yield ["py", f"-{version}"]  # Windows' launcher
    for download in DOWNLOADS.glob(f"cpython-{version}.*"):
        yield [download / ("python.exe" if os.name == "nt" else "bin/python3")]


if __name__ == "__main__":
    print(find_python(sys.argv[1:]) or download_python(sys.argv[1]) or sys.exit(f"Install Python {sys.argv[1]}."))

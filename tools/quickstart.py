"""Set up a clone with only Python and git, then run the demo or the tests, or build the add-on.

    python tools/quickstart.py install
    python tools/quickstart.py zip
    python tools/quickstart.py demo [options of `nerfsmith demo`]
    python tools/quickstart.py test [options of pytest]

The backend is installed in .venv, and Blender's bpy module in .venv/blender. Each gets the newest Python that it runs
on, whichever Python started this script. If no such Python is installed, one is downloaded into .pythons.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from pythons import download_python, environment_python, find_python, path_if_version

ROOT = Path(__file__).resolve().parents[1]
BPY_LIBRARIES = "libgl1 libegl1 libsm6 libxfixes3 libxi6 libxkbcommon0 libxrender1 libxxf86vm1"
BLENDER_ADVICE = "For the demo, you can instead install Blender 4.2 or later and add --blender PATH_TO_BLENDER."


@dataclass(frozen=True)
class Environment:
    purpose: str
    folder: Path
    versions: tuple[str, ...]  # of Python, newest first

    @property
    def python(self) -> Path:
        return environment_python(self.folder)

    @property
    def stamp(self) -> Path:
        """The record of what was last installed."""
        return self.folder / "installed.txt"

    @property
    def advice(self) -> str:
        choices = f"{', '.join(self.versions[:-1])} or {self.versions[-1]}"
        return (
            f"{self.purpose} needs Python {choices}, and none was found or could be downloaded. Install Python "
            f"{self.versions[0]} beside your own, from python.org or your package manager (on Debian or Ubuntu, "
            "with its venv package), and run this again."
        )

    def create(self, may_download: bool = True) -> bool:
        """Create the environment, unless a working one is there. Return False if there is no Python for it."""
        if any(path_if_version([self.python], version) for version in self.versions):
            return True
        base = find_python(self.versions) or (download_python(self.versions[0]) if may_download else None)
        if base is None:
            return False
        clear = ["--clear"] if self.stamp.exists() else []
        if subprocess.call([base, "-m", "venv", *clear, self.folder]):
            sys.exit(f"{base} could not create {self.folder}. Its message above says why.")
        return True

    def install(self, *arguments: str) -> None:
        """Run `pip install`, unless it has run with these arguments since the requirements last changed."""
        requirements = "".join((ROOT / name).read_text("utf-8") for name in ("pyproject.toml", "constraints.txt"))
        record, line = self.stamp.read_text("utf-8") if self.stamp.exists() else "", f"{arguments}\n"
        if not record.startswith(requirements):
            record = requirements
        if line not in record:
            pip = [str(self.python), "-m", "pip", "install", "--constraint", "constraints.txt", *arguments]
            if subprocess.call(pip, cwd=ROOT):
                sys.exit("The install failed. pip's message above says why.")
            self.stamp.write_text(record + line, "utf-8")

    def run(self, *arguments: str | Path, cwd: Path | None = None) -> int:
        return subprocess.call([self.python, *arguments], cwd=cwd)


BACKEND = Environment("The backend", ROOT / ".venv", ("3.14", "3.13", "3.12", "3.11"))
# backend/jobs/capture.py looks for this folder.
BLENDER = Environment("Blender's bpy module", BACKEND.folder / "blender", ("3.13", "3.11"))


def create_environments(command: str, options: list[str]) -> list[Environment]:
    """Create the environments that a command will use. A missing Python is reported before any long install."""
    environments = []
    if command != "zip":
        if not BACKEND.create():
            sys.exit(BACKEND.advice)
        environments.append(BACKEND)
    if command == "demo" and any(option.startswith("--blender") for option in options):
        return environments
    program_will_do = command in ("demo", "install") and shutil.which("blender")
    if BLENDER.create(may_download=not program_will_do):
        environments.append(BLENDER)
    elif command == "install" and not program_will_do:
        print(f"{BLENDER.advice} Until then, `capture` and `demo` need an installed Blender.", file=sys.stderr)
    elif not program_will_do:
        sys.exit(f"{BLENDER.advice} {BLENDER_ADVICE}" if command == "demo" else BLENDER.advice)
    return environments


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=["install", "zip", "demo", "test"])
    parser.add_argument("options", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    environments = create_environments(arguments.command, arguments.options)
    if BACKEND in environments:
        BACKEND.install("--editable", ".[dev]" if arguments.command == "test" else ".")
    if BLENDER in environments:
        BLENDER.install("--upgrade", "bpy")
    if arguments.command == "install":
        program = BACKEND.python.with_name("nerfsmith")
        print(f"Installed. The command is {program}, and the add-on's backend is {BACKEND.folder}")
        return 0
    if BLENDER in environments and BLENDER.run("-c", "import bpy, os; os._exit(0)"):  # bpy can hang as it exits
        sys.exit(f"Blender's bpy module does not load. On Debian or Ubuntu: sudo apt-get install {BPY_LIBRARIES}")
    if arguments.command == "zip":
        return BLENDER.run(ROOT / "tools" / "build_zip.py")
    if arguments.command == "test":
        BLENDER.install("--no-deps", "--editable", ".")  # the tests' scripts import the add-on
        # Most tests wait on one thread, so two workers of one thread each finish sooner than one of two.
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        workers = ["--numprocesses", "2", "--dist", "loadfile"]
        return BACKEND.run("-P", "-m", "pytest", *workers, *arguments.options, cwd=ROOT)
    return BACKEND.run("-P", "-m", "nerfsmith", "demo", *arguments.options)


if __name__ == "__main__":
    sys.exit(main())

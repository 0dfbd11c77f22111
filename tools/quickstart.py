"""Set up a clone with only Python and git, then run the demo or the tests, or build the add-on.

    python tools/quickstart.py install
    python tools/quickstart.py zip
    python tools/quickstart.py demo [options of `nerfsmith demo`]
    python tools/quickstart.py test [options of pytest]

Everything is installed in .venv inside the clone. This script starts on any Python 3, to say which one is needed.
"""

import argparse
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
INSTALL_STAMP = ENVIRONMENT / "installed.txt"  # the Python version and the requirements of the last install

BACKEND_PYTHONS, BPY_PYTHONS = ("3.11", "3.12", "3.13"), ("3.11", "3.13")
PYTHON_ADVICE = "Run this again with Python 3.11 or 3.13, from python.org or your package manager"
BPY_LIBRARIES = "libgl1 libegl1 libsm6 libxfixes3 libxi6 libxkbcommon0 libxrender1 libxxf86vm1"


def python_version_problem(version: str, needs_blender: bool) -> str:
    """Return why this version of Python cannot be used, or an empty string if it can."""
    if version not in BACKEND_PYTHONS:
        return f"nerfsmith does not run on Python {version}. {PYTHON_ADVICE}."
    if needs_blender and version not in BPY_PYTHONS:
        return (
            f"Blender publishes no bpy module for Python {version}, and the demo needs Blender. {PYTHON_ADVICE}, "
            "or install Blender 4.2 or later from blender.org and add --blender PATH_TO_BLENDER."
        )
    return ""


def install(version: str, extras: str) -> None:
    """Create .venv and install the clone with `extras`, unless the last install already covers that."""
    if not INSTALL_STAMP.exists() or INSTALL_STAMP.read_text("utf-8").split()[0] != version:
        venv.create(ENVIRONMENT, with_pip=True, clear=INSTALL_STAMP.exists(), symlinks=os.name != "nt")
    stamp = "\n".join([version, *((ROOT / name).read_text("utf-8") for name in ("pyproject.toml", "constraints.txt"))])
    previous_stamp = INSTALL_STAMP.read_text("utf-8") if INSTALL_STAMP.exists() else ""
    if previous_stamp not in (f"{stamp}{extras}", f"{stamp}blender,dev"):
        pip = [str(PYTHON), "-m", "pip", "install", "--constraint", "constraints.txt", "--editable", f".[{extras}]"]
        if subprocess.call(pip, cwd=ROOT):
            sys.exit("The install failed. pip's message above says why.")
        INSTALL_STAMP.write_text(f"{stamp}{extras}", "utf-8")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("command", choices=["install", "zip", "demo", "test"])
    parser.add_argument("options", nargs=argparse.REMAINDER)
    arguments = parser.parse_args()
    version = "{}.{}".format(*sys.version_info)
    blender_is_given = any(option.startswith("--blender") for option in arguments.options)
    problem = python_version_problem(
        version, arguments.command == "demo" and not blender_is_given and not shutil.which("blender")
    )
    if arguments.command == "zip" and version not in BPY_PYTHONS:
        problem = f"Blender builds the zip, and publishes no bpy module for Python {version}. {PYTHON_ADVICE}."
    if problem:
        sys.exit(problem)
    install(version, "blender,dev" if arguments.command == "test" else "blender")
    if arguments.command == "install":
        print(f"Installed. The command is {PYTHON.with_name('nerfsmith')}, and the add-on's backend is {ENVIRONMENT}")
        return 0
    if version in BPY_PYTHONS and not blender_is_given and subprocess.call([str(PYTHON), "-c", "import bpy"]):
        sys.exit(f"Blender's bpy module does not load. On Debian or Ubuntu: sudo apt-get install {BPY_LIBRARIES}")
    if arguments.command == "zip":
        return subprocess.call([str(PYTHON), str(ROOT / "tools" / "build_zip.py")])
    if arguments.command == "test":
        # Most tests wait on one thread, so two workers of one thread each finish sooner than one of two.
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        workers = ["--numprocesses", "2", "--dist", "loadfile"]
        return subprocess.call([str(PYTHON), "-P", "-m", "pytest", *workers, *arguments.options], cwd=ROOT)
    return subprocess.call([str(PYTHON), "-P", "-m", "nerfsmith", "demo", *arguments.options])


if __name__ == "__main__":
    sys.exit(main())

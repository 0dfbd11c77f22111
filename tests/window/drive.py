"""Drive a real Blender window under Xvfb, from the startup file through capture, training, viewport and imports.

    python tests/window/drive.py BLENDER FOLDER [--views 60 --size 400 --seconds 40]

This Python's environment is the backend. FOLDER, which must be new, gets the profile, the output and the screenshots.
The exit code says whether every check passed. The five longest calls of each of the add-on's callbacks are printed in
milliseconds, with their processor time in brackets.
"""

import argparse
import json
import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

from PIL import Image

HERE = Path(__file__).resolve().parent
WIDTH, HEIGHT = 1500, 1100
read_screen = runpy.run_path(str(HERE / "screen.py"))["read_screen"]


def drive(blender, folder, options):
    screen = ["Xvfb", "-displayfd", "1", "-screen", "0", f"{WIDTH}x{HEIGHT}x24", "-nocursor", "-fbdir", folder]
    with subprocess.Popen(screen, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as display:
        try:
            env = os.environ | {"DISPLAY": f":{display.stdout.readline().strip()}"}
            env["BLENDER_USER_RESOURCES"] = str(folder / "profile")
            build = ["--command", "extension", "build", "--source-dir", HERE.parents[1]]
            subprocess.run([blender, *build, "--output-filepath", folder / "nerfsmith.zip"], env=env, check=True)
            window = ["--factory-startup", "--enable-event-simulate", "-p", "0", "0", str(WIDTH), str(HEIGHT)]
            script = ["--python", HERE / "session.py", "--", json.dumps(options, default=str)]
            return subprocess.run([blender, *window, *script], env=env, timeout=1200).returncode
        finally:
            display.terminate()


def has_ended(pid):
    for _ in range(600):
        if not os.path.lexists(f"/proc/{pid}/fd/1"):
            return True
        time.sleep(0.1)
    return False


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("blender")
    parser.add_argument("folder", type=lambda path: Path(path).resolve())
    for name, default in (("views", 60), ("size", 400), ("seconds", 40)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    folder = options.folder
    (folder / "profile").mkdir(parents=True)
    code = drive(options.blender, folder, vars(options) | {"environment": sys.prefix})
    for dump in folder.glob("*.xwd"):
        Image.fromarray(read_screen(dump)).save(dump.with_suffix(".png"))
        dump.unlink()
    report = json.loads((folder / "report.json").read_text())
    checks = report["checks"] | {"Blender exits cleanly": code == 0}
    if "run" in report:
        checks["quitting in mid-training ends the backend"] = has_ended(report["backend"])
        checks["and the run is saved"] = Path(report["run"], "resume.safetensors").is_file()
    for name, calls in report["callbacks"].items():
        longest = sorted(calls, reverse=True)[:5]
        print(f"{name}, {len(calls)} calls:", *(f"{wall * 1000:.0f} ({busy * 1000:.0f})" for wall, busy in longest))
    for name, passed in checks.items():
        print("ok    " if passed else "FAILED", name)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()

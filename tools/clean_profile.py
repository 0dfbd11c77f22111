"""Do what a new user does, in a Blender profile of its own: install the zip, set up the backend, run the whole loop.

    python tools/clean_profile.py FOLDER [--zip FILE] [--repair]

The Python must have the bpy module. The zip is built from this clone unless one is given. The libraries are really
downloaded, and FOLDER, which must be new, ends up holding about 1.5 GB (7 GB with an NVIDIA card). To open the same
profile in a Blender of the same Python version, set BLENDER_USER_RESOURCES to FOLDER/profile.
"""

import argparse
import os
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path
from typing import Any

from build_zip import build_zip

EXTENSION = "bl_ext.user_default.nerfsmith"


def run_operator(operator: Any, module: str, task_owner: str, cancel_at: str = "") -> Any:
    """Call an operator, and poll its task to the end. The add-on's own timers never fire in the bpy module.

    `module` names the add-on's module that has the `poll` timer, and `task_owner` names the object in it that has the
    `task`. A set-up is cancelled when it reaches the stage `cancel_at`.
    """
    import bpy

    started, stage, timer_module = time.monotonic(), "", import_module(f"{EXTENSION}.addon.{module}")
    print(f"\n{operator.idname_py()}")
    operator()
    while (task := getattr(timer_module, task_owner).task).progress is not None:  # an operator may chain several tasks
        if task.progress.stage != stage:
            stage = task.progress.stage
            print(f"{time.monotonic() - started:6.1f} s  {stage}")
            if stage == cancel_at:
                bpy.ops.nerfsmith.cancel_set_up()
        time.sleep(0.1)
        timer_module.poll()
    print(f"{time.monotonic() - started:6.1f} s  Done.", *task.notices)
    if task.error:
        raise RuntimeError(task.error)
    return task


def run_as_new_user(folder: Path, archive: Path | None, repair: bool) -> None:
    import bpy

    if archive is None:
        archive = build_zip(folder)
    bpy.ops.extensions.package_install_files(filepath=str(archive), repo="user_default", enable_on_install=True)
    bpy.context.preferences.system.use_online_access = True
    bpy.ops.wm.save_userpref()
    status, buttons = import_module(f"{EXTENSION}.addon.setup.status").backend_status, bpy.ops.nerfsmith

    presses = [(buttons.set_up, "Downloading"), (buttons.set_up, "")]
    if repair:
        presses += [(buttons.repair_backend, "Downloading"), (buttons.repair_backend, "")]
    for button, cancel_at in presses:
        for finding in run_operator(button, "setup.task", "setup", cancel_at).findings:
            print("{verdict:<8} {topic}: {text}".format(**finding))
        print(status())

    settings = bpy.context.scene.nerfsmith
    settings.folder = str(folder / "output")
    settings.train_views, settings.val_views, settings.test_views, settings.size = 20, 0, 2, (64, 64)
    settings.length, settings.steps = "steps", 200
    for button in (buttons.everything, buttons.add_views, buttons.add_volume, buttons.add_points):
        run_operator(button, "activity", "activity")
    render = bpy.context.scene.render
    render.engine, render.resolution_percentage, render.filepath = "NERFSMITH", 20, str(folder / "render.png")
    bpy.ops.render.render(write_still=True)
    print(
        f"\nBlender {bpy.app.version_string} has added:", *bpy.data.collections["NeRF fast"].objects.keys(), sep="\n  "
    )
    bpy.ops.preferences.addon_disable(module=EXTENSION)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=lambda path: Path(path).resolve())
    parser.add_argument("--zip", type=lambda path: Path(path).resolve())
    parser.add_argument("--repair", action="store_true", help="also cancel a repair, then repair")
    arguments = parser.parse_args()
    (arguments.folder / "profile").mkdir(parents=True)
    os.environ["BLENDER_USER_RESOURCES"] = str(arguments.folder / "profile")
    os.chdir(arguments.folder)
    code = 0
    try:
        run_as_new_user(arguments.folder, arguments.zip, arguments.repair)
    except Exception:
        traceback.print_exc()
        code = 1
    sys.stdout.flush()
    os._exit(code)  # bpy can hang as it exits


if __name__ == "__main__":
    main()

"""Setting up a stand-in backend from a folder of wheels, through the operators. Runs inside bpy."""

import os
import subprocess
import sys
import time
from pathlib import Path

import bpy
from driving import EXTENSION, install, refusal


def module(name):
    return sys.modules[f"{EXTENSION}.addon.{name}"]


def state():
    return module("setup.status").backend_status().state


def press(operator, cancel=False):
    assert operator() == {"FINISHED"}
    task, fractions, state_during = module("setup.task").setup.task, [], state()
    assert bpy.app.timers.is_registered(module("setup.task").poll)
    while module("setup.task").poll() is not None:
        fractions.append(task.progress.fraction)
        if cancel and task.progress.fraction and not task.stopping:
            bpy.ops.nerfsmith.cancel_set_up()
        time.sleep(0.02)
    observed = {name: getattr(task, name) for name in ("notices", "findings", "error")}
    observed |= {"exit": task.worker.process.wait(60), "log": task.worker.log.read_text("utf-8")}
    home = module("setup.status").own_environment().parent
    return observed | {
        "state": state(),
        "state during": state_during,
        "fractions": fractions,
        "left": list(home.glob("*")),
    }


def greeting():
    """Return what the installed stub backend prints, which tells which extension it came from."""
    program, variables = module("ui.preferences").require_backend(), module("setup.status").backend_variables()
    return subprocess.run([program], env=variables, capture_output=True, text=True).stdout.strip()


def backend_life_cycle(first, second, wheels, elsewhere):
    os.environ.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=Path(wheels).as_uri(), PIP_USER="1", PYTHONHOME=elsewhere)
    os.environ.update(PIP_TARGET=elsewhere, PIP_PREFIX=elsewhere, PIP_ROOT=elsewhere)
    install(first)
    bpy.context.preferences.addons[EXTENSION].preferences.use_gpu = False
    buttons, system = bpy.ops.nerfsmith, bpy.context.preferences.system
    observed = {"at first": state(), "offline": refusal(buttons.set_up)}
    system.use_online_access = True
    observed["cancelled"] = press(buttons.set_up, cancel=True)
    observed["set up"] = press(buttons.set_up) | {"greeting": greeting()}

    install(second)
    system.use_online_access = False
    observed["stale"] = [state(), module("ui.preferences").find_backend(), refusal(buttons.train)]
    observed["updated"] = press(buttons.set_up) | {"greeting": greeting()}
    python = next(module("setup.status").own_environment().glob("*/python.exe" if os.name == "nt" else "bin/python"))
    aside = python.rename(python.with_name("aside"))
    observed["lost python"] = state()
    aside.rename(python)
    observed["checked"] = press(buttons.check_backend)

    system.use_online_access = True
    next(Path(wheels).glob("torch-*")).unlink()
    observed["failed repair"] = press(buttons.repair_backend) | {"greeting": greeting()}

    chosen = bpy.context.preferences.addons[EXTENSION].preferences
    chosen.environment = elsewhere
    observed["wrong choice"] = [refusal(buttons.train), refusal(buttons.repair_backend)]
    bpy.ops.wm.save_as_mainfile(filepath=str(Path(wheels, "scene.blend")))
    chosen.environment = "//elsewhere"
    observed["relative choice"] = chosen.environment
    chosen.environment = os.environ["TEST_BACKEND"]
    observed["chosen"] = module("ui.preferences").find_backend()
    return observed

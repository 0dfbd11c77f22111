"""A user whose backend misbehaves, or who opens a stranger's file. Runs inside bpy."""

import os
import signal
from pathlib import Path

import bpy
import numpy as np
from driving import refusal
from field_user import activity, begin, choose_backend, ops, part, settings, until, watch


def bad_backends(archive, environments, folder):
    """Each environment has a stand-in for the program."""
    begin(archive, "", folder, folder)
    seen = {}
    for name, environment in environments.items():
        choose_backend(environment)
        ops.train()
        task, backend = activity().task, activity().backend
        if name == "hangs":
            until(lambda task=task: task.progress.stage == "Training")
            os.kill(backend.process.pid, signal.SIGSTOP)
            backend.last_heard -= 61
            seen["stuck"] = backend.seems_stuck
            ops.end_backend()
        until(lambda task=task: not task.running)
        seen[name] = {"error": task.error, "notices": task.notices, "log": backend.log.read_text()}
    return seen


def hostile_file(archive, environment, folder):
    """A file that names a program wherever it can hold a path, and has a field for the add-on to show."""
    begin(archive, "", environment, environment)
    outline = {"preset": "fast", "half_size": [1, 1, 1]} | dict.fromkeys(
        ("to_scene", "upright", "viewpoint"), np.eye(4)
    )
    part("addon.field.objects").place_field(bpy.context.scene, Path(environment), outline)
    bpy.context.scene["environment"] = settings()["environment"] = settings().run = environment
    bpy.ops.wm.save_as_mainfile(filepath=f"{folder}/hostile.blend")
    bpy.ops.wm.open_mainfile(filepath=f"{folder}/hostile.blend")
    refusals = [refusal(ops.train), watch(np.eye(4)).fault.message]
    return {"refusals": refusals, "started": activity().backend is not None}

"""A user whose backend misbehaves, or who opens an untrusted file. Runs inside bpy."""

import os
import signal
from pathlib import Path

import bpy
import numpy as np
from driving import refusal
from field_user import activity, choose_backend, draw_viewport, extension_module, ops, set_up, settings, wait_until


def bad_backends(archive, environments, folder):
    """Train with each environment in turn. Each holds a stand-in for the backend's program."""
    set_up(archive, "", folder, folder)
    seen = {}
    for name, environment in environments.items():
        choose_backend(environment)
        ops.train()
        task, backend = activity().task, activity().backend
        if name == "hangs":
            wait_until(lambda task=task: task.progress.stage == "Training")
            os.kill(backend.process.pid, signal.SIGSTOP)
            backend.last_event_time -= 61
            seen["stuck"] = backend.seems_stuck
            ops.end_backend()
        wait_until(lambda task=task: not task.running)
        seen[name] = {"error": task.error, "notices": task.notices, "log": backend.log.read_text()}
    return seen


def hostile_file(archive, environment, folder):
    """Open a file that names an environment in every path property, and that has a field for the add-on to show."""
    set_up(archive, "", environment, environment)
    description = {"half_size": [1, 1, 1]} | dict.fromkeys(("to_scene", "upright", "viewpoint"), np.eye(4))
    extension_module("addon.field.objects").place_field(bpy.context.scene, Path(environment), "fast", description)
    bpy.context.scene["environment"] = settings()["environment"] = settings().run = environment
    bpy.ops.wm.save_as_mainfile(filepath=f"{folder}/hostile.blend")
    bpy.ops.wm.open_mainfile(filepath=f"{folder}/hostile.blend")
    refusals = [refusal(ops.train), draw_viewport(np.eye(4)).failure.message]
    return {"refusals": refusals, "started": activity().backend is not None}

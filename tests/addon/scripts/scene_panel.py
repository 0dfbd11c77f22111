"""A user who sets the space, the background and up in the Train panel. Runs inside bpy."""

from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import bpy
from driving import refusal
from field_user import activity, extension_module, ops, press, set_up, settings


def drawn(panel):
    """Draw a panel into a recorder, since bpy has no window. Return the settings that it offers, and its text."""
    layout, preferences = MagicMock(), SimpleNamespace(system=SimpleNamespace(ui_scale=1))
    context = SimpleNamespace(scene=bpy.context.scene, region=SimpleNamespace(width=300), preferences=preferences)
    methods = {name: getattr(panel, name) for name in ("draw", "draw_tasks", "layout_and_settings")}
    type("Recorder", (), methods | {"layout": layout})().draw(context)
    offered = [args[1] for name, args, _ in layout.mock_calls if name.endswith("prop")]
    return offered, " ".join(options["text"] for name, _, options in layout.mock_calls if name.endswith("label"))


def text_after(operator):
    press(operator)
    return drawn(bpy.types.NERFSMITH_PT_train)[1]


def choose(**values):
    for name, value in values.items():
        setattr(settings(), name, value)


def observe(archive, environment, dataset, folder):
    set_up(archive, environment, dataset, folder)
    choose(steps=1)
    seen = {"auto": text_after(ops.show_cameras), "offered": [drawn(bpy.types.NERFSMITH_PT_scene)[0]]}
    choose(space="unbounded", dataset_background="scene", up="-y")
    seen["axis"] = text_after(ops.show_cameras)
    choose(dataset_background="colour", key_colour=(0, 0.2, 1), up="direction", up_direction=(0, -3, 4))
    choose(keep_bad_views=True)
    seen["offered"].append(drawn(bpy.types.NERFSMITH_PT_scene)[0])
    seen |= {"inspected": text_after(ops.show_cameras), "trained": text_after(ops.train), "run": settings().run}

    bpy.data.batch_remove([item for item in bpy.data.objects if item.get("nerfsmith_result") == "field"])
    cameras, scene = extension_module("addon.results.scene_cameras"), bpy.context.scene
    chosen = [cameras.scene_camera(scene, None)]
    seen["placement"] = cameras.write_cameras_file(Path("cameras.json"), scene, Path(seen["run"]), chosen).tolist()

    choose(up_direction=(0, 0, 0))
    seen["no direction"] = [refusal(operator) for operator in (ops.show_cameras, ops.train)]
    activity().close()
    return seen

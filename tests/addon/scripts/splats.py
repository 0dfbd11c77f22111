"""A user who adds splats to a scene, and who chooses the method that trains them. Runs inside bpy."""

from pathlib import Path

import bpy
import numpy as np
from driving import EXTENSION, refusal
from field_user import (
    activity,
    extension_module,
    full_resolution_frame,
    ops,
    press,
    render_still,
    set_up,
    settings,
    use_engine,
    wait_until,
)
from mathutils import Matrix
from scene_panel import choose, drawn


def attributes(item):
    return {
        each.name: [getattr(datum, "value" if each.data_type == "QUATERNION" else "vector")[:] for datum in each.data]
        for each in item.data.attributes
        if not each.name.startswith(".")
    }


def rendered(pose):
    """Return the linear, premultiplied pixels that Cycles gives for a camera with a focal length of 32 pixels."""
    scene = bpy.context.scene
    scene.camera.matrix_world, scene.camera.data.lens = Matrix(pose), scene.camera.data.sensor_width
    render, cycles = scene.render, scene.cycles
    render.engine, render.resolution_x, render.resolution_y, render.film_transparent = "CYCLES", 32, 32, True
    cycles.samples, cycles.use_denoising, cycles.use_adaptive_sampling = 256, False, False
    render.image_settings.file_format, render.filepath = "OPEN_EXR", str(Path("render.exr").absolute())
    bpy.ops.render.render(write_still=True)
    return np.reshape(bpy.data.images.load(render.filepath).pixels, (32, 32, 4))[::-1].tolist()


def clouds():
    return {item.name: item.session_uid for item in bpy.data.objects if item.type == "POINTCLOUD"}


def adding(archive, environment, run, pose):
    """Press Add Splats. The backend is a stand-in, which copies splats.ply from the run."""
    set_up(archive, environment, "", run)
    choose(run=run)
    if bpy.app.version < (5, 3, 0):
        return {"refusal": refusal(ops.add_splats), "panel": drawn(bpy.types.NERFSMITH_PT_splats)}
    bpy.ops.ed.undo_push(message="Start")
    bpy.ops.object.mode_set(mode="EDIT")
    seen = {"notice": press(ops.add_splats).notices[-1], "mode": bpy.context.mode}
    bpy.ops.object.mode_set(mode="OBJECT")
    seen |= {"selected": [item.name for item in bpy.context.selected_objects], "first": clouds()}
    seen["ours"] = attributes(bpy.data.objects["NeRF fast Gaussians"])
    bpy.ops.ed.undo_push(message="Object Mode")

    choose(limit_added_splats=True, added_splats=500, set_fitting_time=True, fitting_seconds=7)
    press(ops.add_splats)
    seen |= {"second": clouds(), "data_blocks": len(bpy.data.pointclouds)}
    bpy.ops.ed.undo()
    seen["undone"] = clouds()
    bpy.ops.ed.redo()

    whole = Path(run, "splats.ply").rename(Path(run, "whole.ply"))
    Path(run, "splats.ply").write_bytes(whole.read_bytes()[:-4])
    ops.add_splats()
    wait_until(lambda: not activity().busy)
    seen |= {"error": activity().task.error, "after_error": clouds()}

    bpy.ops.wm.ply_import(filepath=str(whole))
    seen["blenders"] = attributes(bpy.context.object)
    bpy.data.objects.remove(bpy.context.object)

    choose(showing="result")
    bpy.ops.wm.save_as_mainfile(filepath=str(Path("splats.blend").absolute()))
    bpy.ops.preferences.addon_disable(module=EXTENSION)
    for file in Path(run).glob("*.ply"):
        file.unlink()
    bpy.ops.wm.open_mainfile(filepath=bpy.data.filepath)
    return seen | {"source_renders": not bpy.data.objects["Cube"].hide_render, "pixels": rendered(pose)}


def methods(archive):
    """Return, for each method, the Train panel's controls and text, and the cap that it would send."""
    set_up(archive, "", "", "")
    choose(limit_splats=True, max_splats=5000)
    seen = {}
    for preset, *_ in extension_module("addon.ui.train.properties").PRESETS:
        choose(preset=preset)
        seen[preset] = *drawn(bpy.types.NERFSMITH_PT_train), settings().to_train_settings().max_splats
    return seen


def training(archive, environment, dataset, folder, pose):
    """Train splats and render them as F12 does. Return the run, and the viewport's pixels."""
    set_up(archive, environment, dataset, folder)
    choose(preset="splats", steps=600, limit_splats=True, max_splats=2000)
    press(ops.train)
    viewport = full_resolution_frame(pose).rgba.tolist()
    use_engine(pose)
    render_still(folder, "f12")
    activity().close()
    return settings().run, viewport

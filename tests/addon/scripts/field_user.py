"""A user who trains live, looks at the field and renders it. Runs inside bpy, and reports what it saw."""

import os
import re
import shutil
import time
from importlib import import_module
from pathlib import Path

import bpy
import numpy as np
from driving import EXTENSION, install, refusal, run_timers
from mathutils import Euler, Matrix, Vector

ENDLESS = 10**7
WIDTH, HEIGHT = 64, 48
ops = bpy.ops.nerfsmith


def part(name):
    return import_module(f"{EXTENSION}.{name}")


def begin(archive, environment, dataset, folder):
    install(archive)
    choose_backend(environment)
    choose_settings(dataset, folder)


def choose_backend(environment):
    bpy.context.preferences.addons[EXTENSION].preferences.environment = str(environment)


def choose_settings(dataset, folder):
    chosen = settings()
    chosen.dataset, chosen.folder, chosen.length, chosen.steps, chosen.device = dataset, folder, "steps", ENDLESS, "cpu"


def settings():
    return bpy.context.scene.nerfsmith


def activity():
    return part("addon.activity").activity


def until(condition):
    run_timers([part("addon.activity").poll, part("addon.field.viewport").fetch], condition)


def press(operator):
    assert operator() == {"FINISHED"}
    task = activity().task
    until(lambda: not task.running)
    assert not task.error, task.error
    return task


def start_training(operator=ops.train, steps=1):
    operator()
    task = activity().training
    until(lambda: not task.running or (task.is_live and (task.progress.step or 0) >= steps))
    assert task.running, task.error
    return task


def fields():
    bpy.context.view_layer.update()
    return part("addon.field.objects").fields_among(bpy.context.scene.objects)


def watch(pose, width=WIDTH, height=HEIGHT):
    """Do as a viewport does when it is drawn."""
    viewport, region = part("addon.field.viewport"), part("addon.activity").viewport_regions("WINDOW")[0]
    camera = part("datasets.cameras").Camera.from_angle(np.array(pose), width, height, 0.6911)
    watched = viewport.watch_fields(region.as_pointer(), camera, fields())
    return next((viewport.watches[key] for key in watched), None)


def sharp_frame(pose):
    seeing = watch(pose)
    until(lambda: seeing.is_sharp or seeing.fault)
    assert not seeing.fault, seeing.fault
    return seeing.shown.frame


def use_engine(pose):
    scene = bpy.context.scene
    scene.render.engine, scene.render.resolution_x, scene.render.resolution_y = "NERFSMITH", WIDTH, HEIGHT
    scene.view_settings.view_transform, scene.render.dither_intensity = "Standard", 0
    scene.camera.matrix_world, scene.camera.data.angle = Matrix(pose), 0.6911


def f12(folder, name):
    """Saves NAME.png, and the passes as NAME.npz."""
    bpy.ops.render.render()
    image, output = bpy.data.images["Render Result"], bpy.context.scene.render.image_settings
    for media, kind, suffix in (("IMAGE", "PNG", "png"), ("MULTI_LAYER_IMAGE", "OPEN_EXR_MULTILAYER", "exr")):
        if bpy.app.version >= (5, 0, 0):
            output.media_type, output.use_exr_interleave = media, True
        output.file_format, output.color_mode, output.color_depth = kind, "RGBA", "8" if kind == "PNG" else "32"
        output.exr_codec = "NONE"
        image.save_render(str(Path(folder, f"{name}.{suffix}")))
    np.savez(Path(folder, name), **exr_channels(Path(folder, f"{name}.exr")))


def exr_channels(path):
    """Of an uncompressed file, which ends with its rows: two words, then each channel in the header's order."""
    content = path.read_bytes()
    names = [name.decode() for name in re.findall(rb"ViewLayer\.(\w+\.\w)\0", content)]
    rows = np.frombuffer(content[-4 * HEIGHT * (2 + len(names) * WIDTH) :], "<f4").reshape(HEIGHT, -1)
    return dict(zip(names, rows[:, 2:].reshape(HEIGHT, len(names), WIDTH).swapaxes(0, 1), strict=True))


def live_training(pose, out):
    seen = {"cameras_said": press(ops.show_cameras).notices}
    seen["cameras"] = [list(vertex.co) for vertex in bpy.data.objects["Dataset test cameras"].data.vertices]
    bpy.ops.ed.undo_push(message="before")
    task = start_training(steps=250)
    seen["run"], seen["source_hidden"] = settings().run, bpy.data.objects["Cube"].hide_get()
    seen["live_depth"] = sharp_frame(pose).depth.tolist()
    first = watch(pose).shown
    until(lambda: watch(pose).shown.asked.revision != first.asked.revision)
    settings().mesh_resolution = 24
    seen["mesh_said"], seen["second_training"] = press(ops.add_mesh).notices, refusal(ops.train)

    ops.pause()
    use_engine(pose)
    for name in ("paused", "still paused"):
        f12(out, name)
        time.sleep(0.3)
    ops.pause()
    step = task.progress.step
    until(lambda: task.progress.step > step + 20 and task.progress.held_out_psnr)
    pictures = part("addon.ui.pictures")
    pictures.pictures.preview(task), pictures.pictures.loss_curve(task)
    seen["preview"], seen["losses"] = task.preview.rgba.shape, task.training_curve.points

    bpy.data.objects.remove(*fields())
    seen["watch_after_deleting"] = watch(pose)
    for _ in range(2):
        bpy.ops.ed.undo()
    seen["fields_after_undo"] = len(fields())
    ops.stop()
    until(lambda: not task.running)
    seen["stopped"], seen["run_after_undo"] = [*task.notices, task.error], settings().run
    settings().steps = 150
    seen["further"] = press(ops.train_further).notices
    press(ops.add_field)
    seen["fields_at_end"] = len(fields())
    return seen


def renders(pose, out):
    scene, (field,) = bpy.context.scene, fields()
    camera, home = scene.camera, field.matrix_world.copy()
    use_engine(pose)
    f12(out, "plain")
    np.save(Path(out, "viewport"), sharp_frame(pose).rgba)

    move = Matrix.LocRotScale(Vector((3, -40, 7)), Euler((0.4, -1.1, 2.0)), Vector((0.25, 0.25, 0.25)))
    field.matrix_world = move @ home
    camera.matrix_world = Matrix.LocRotScale(*(move @ Matrix(pose)).decompose()[:2], None)
    f12(out, "transformed")
    area = next(area for area in bpy.context.window_manager.windows[0].screen.areas if area.type == "VIEW_3D")
    with bpy.context.temp_override(area=area):
        ops.view_field()
    view = area.spaces.active.region_3d
    eye = move.inverted() @ (view.view_location + view.view_rotation @ Vector((0, 0, view.view_distance)))
    field.data.transform(field.matrix_world)  # as Apply Transform does
    field.matrix_world = Matrix()
    f12(out, "applied")

    press(ops.add_field)
    (field,) = fields()
    use_engine(pose)
    render = scene.render
    render.use_border, render.border_min_x, render.border_max_x, render.border_max_y = True, 0.3, 0.7, 0.6
    f12(out, "region")
    render.use_border, crop = False, field.data.nerfsmith_field
    crop.use_crop, crop.crop_high[2] = True, 0
    f12(out, "cropped")
    top = max((field.matrix_world @ vertex.co).z for vertex in field.data.vertices[4:])
    crop.use_crop = False

    render.image_settings.file_format, render.filepath, scene.frame_end = "OPEN_EXR_MULTILAYER", f"{out}/frame#", 2
    for frame, hidden in ((1, False), (2, True)):
        field.hide_render = hidden
        field.keyframe_insert("hide_render", frame=frame)
    bpy.ops.render.render(animation=True)
    covered = [float(exr_channels(Path(out, f"frame{frame}.exr"))["Combined.A"].mean()) for frame in (1, 2)]
    return {"turn": np.array(move.to_3x3()).tolist(), "eye": eye[:], "crop_top": top, "animation": covered}


def moved_project(project, pose):
    bpy.ops.wm.save_as_mainfile(filepath=f"{project}/scene.blend")
    moved = shutil.copytree(project, f"{project} copy")
    settings().steps = ENDLESS
    task = start_training()
    bpy.ops.wm.open_mainfile(filepath=f"{moved}/scene.blend")
    seen = {"left_behind": [task.worker.process.wait(120), str(task.run), activity().busy], "moved": moved}
    seen["moved_paths"] = [settings().run, settings().folder, fields()[0].data.nerfsmith_field.run]
    return seen | {"moved_coverage": float((sharp_frame(pose).depth > 0).mean())}


def whole_life(archive, environment, dataset, project, out, pose):
    """It ends as a Blender does that dies in the middle of training."""
    begin(archive, environment, dataset, f"{project}/output")
    seen = live_training(pose, out) | renders(pose, out) | moved_project(project, pose)
    settings().steps = ENDLESS
    task = start_training(steps=30)
    return seen | {"orphan": [task.worker.process.pid, str(task.run), task.progress.step]}


def rounds(archive, environment, dataset, folder, pose, count):
    """After each: the data-blocks, and the kilobytes that Blender and the backend hold."""
    begin(archive, environment, dataset, folder)
    bpy.context.preferences.edit.undo_steps = 2  # the history is Blender's to keep, and has its own limit
    settings().steps, settings().mesh_resolution, settings().orbit_views = 40, 16, 1
    kinds = [getattr(bpy.data, each.identifier) for each in bpy.data.bl_rna.properties if each.type == "COLLECTION"]
    seen = []
    for _ in range(count):
        task = press(ops.train)
        part("addon.ui.pictures").pictures.preview(task)
        sharp_frame(pose)
        press(ops.add_views)
        press(ops.add_mesh)
        pages = [Path(f"/proc/{pid}/statm").read_text().split()[1] for pid in ("self", task.worker.process.pid)]
        seen.append([sum(map(len, kinds)), *(int(count) * os.sysconf("SC_PAGE_SIZE") // 1024 for count in pages)])
    return seen

"""A user who watches a field train, views it and renders it. Runs inside bpy, and returns what it observed."""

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

ENDLESS_STEPS = 10**7
WIDTH, HEIGHT = 64, 48
ops = bpy.ops.nerfsmith


def extension_module(name):
    return import_module(f"{EXTENSION}.{name}")


def set_up(archive, environment, dataset, folder):
    install(archive)
    choose_backend(environment)
    choose_settings(dataset, folder)


def choose_backend(environment):
    bpy.context.preferences.addons[EXTENSION].preferences.environment = str(environment)


def choose_settings(dataset, folder):
    chosen = settings()
    chosen.dataset, chosen.folder, chosen.device = dataset, folder, "cpu"
    chosen.length, chosen.steps = "steps", ENDLESS_STEPS


def settings():
    return bpy.context.scene.nerfsmith


def activity():
    return extension_module("addon.activity").activity


def wait_until(condition):
    run_timers(
        [extension_module("addon.activity").poll, extension_module("addon.field.viewport").fetch_frames], condition
    )


def press(operator):
    assert operator() == {"FINISHED"}
    task = activity().task
    wait_until(lambda: not task.running)
    assert not task.error, task.error
    return task


def start_training(operator=ops.train, steps=1):
    operator()
    task = activity().training
    wait_until(lambda: not task.running or (task.is_live and (task.progress.step or 0) >= steps))
    assert task.running, task.error
    return task


def fields():
    bpy.context.view_layer.update()
    return extension_module("addon.field.objects").fields_among(bpy.context.scene.objects)


def draw_viewport(pose, width=WIDTH, height=HEIGHT):
    """Do what a viewport's draw handler does before it draws, and return the field's progressive render."""
    viewport = extension_module("addon.field.viewport")
    region = extension_module("addon.activity").viewport_regions("WINDOW")[0]
    camera = extension_module("datasets.cameras").Camera.from_angle(np.array(pose), width, height, 0.6911)
    keys = viewport.update_renders(region.as_pointer(), camera, fields())
    return next((viewport.renders[key] for key in keys), None)


def full_resolution_frame(pose):
    render = draw_viewport(pose)
    wait_until(lambda: render.is_full_resolution or render.failure)
    assert not render.failure, render.failure
    return render.latest.frame


def use_engine(pose):
    scene = bpy.context.scene
    scene.render.engine, scene.render.resolution_x, scene.render.resolution_y = "NERFSMITH", WIDTH, HEIGHT
    scene.view_settings.view_transform, scene.render.dither_intensity = "Standard", 0
    scene.camera.matrix_world, scene.camera.data.angle = Matrix(pose), 0.6911


def render_still(folder, name):
    """Render as F12 does. Save the image as NAME.png and the passes as NAME.npz."""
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
    """Read the channels of an uncompressed EXR file.

    The file ends with its rows. Each row has two 32-bit words, followed by each channel in the header's order.
    """
    content = path.read_bytes()
    names = [name.decode() for name in re.findall(rb"ViewLayer\.(\w+\.\w)\0", content)]
    rows = np.frombuffer(content[-4 * HEIGHT * (2 + len(names) * WIDTH) :], "<f4").reshape(HEIGHT, -1)
    return dict(zip(names, rows[:, 2:].reshape(HEIGHT, len(names), WIDTH).swapaxes(0, 1), strict=True))


def live_training(pose, out):
    seen = {"cameras_notices": press(ops.show_cameras).notices}
    seen["cameras"] = [list(vertex.co) for vertex in bpy.data.objects["Dataset test cameras"].data.vertices]
    bpy.ops.ed.undo_push(message="before")
    task = start_training(steps=250)
    seen["run"], seen["source_hidden"] = settings().run, bpy.data.objects["Cube"].hide_get()
    seen["live_depth"] = full_resolution_frame(pose).depth.tolist()
    first = draw_viewport(pose).latest
    wait_until(lambda: draw_viewport(pose).latest.sent.revision != first.sent.revision)
    settings().mesh_resolution = 24
    seen["mesh_notices"], seen["second_training"] = press(ops.add_mesh).notices, refusal(ops.train)

    ops.pause()
    use_engine(pose)
    for name in ("paused", "still paused"):
        render_still(out, name)
        time.sleep(0.3)
    ops.pause()
    step = task.progress.step
    wait_until(lambda: task.progress.step > step + 20 and task.progress.held_out_psnr)
    icons = extension_module("addon.ui.training_icons").training_icons
    icons.preview(task), icons.loss_curve(task)
    seen["preview"], seen["losses"] = task.preview.rgba.shape, task.training_curve.points

    bpy.data.objects.remove(*fields())
    seen["render_after_deleting"] = draw_viewport(pose)
    for _ in range(2):
        bpy.ops.ed.undo()
    seen["fields_after_undo"] = len(fields())
    ops.stop()
    wait_until(lambda: not task.running)
    seen["stopped"], seen["run_after_undo"] = [task.notices[-1], task.error], settings().run
    settings().steps = 150
    seen["further"] = press(ops.train_further).notices
    press(ops.add_field)
    seen["fields_at_end"] = len(fields())
    return seen


def final_renders(pose, out):
    scene, (field,) = bpy.context.scene, fields()
    camera, placement = scene.camera, field.matrix_world.copy()
    use_engine(pose)
    render_still(out, "plain")
    np.save(Path(out, "viewport"), full_resolution_frame(pose).rgba)

    move = Matrix.LocRotScale(Vector((3, -40, 7)), Euler((0.4, -1.1, 2.0)), Vector((0.25, 0.25, 0.25)))
    field.matrix_world = move @ placement
    camera.matrix_world = Matrix.LocRotScale(*(move @ Matrix(pose)).decompose()[:2], None)
    render_still(out, "transformed")
    area = next(area for area in bpy.context.window_manager.windows[0].screen.areas if area.type == "VIEW_3D")
    with bpy.context.temp_override(area=area):
        ops.view_field()
    view = area.spaces.active.region_3d
    eye = move.inverted() @ (view.view_location + view.view_rotation @ Vector((0, 0, view.view_distance)))
    field.data.transform(field.matrix_world)  # as Apply Transform does
    field.matrix_world = Matrix()
    render_still(out, "applied")

    press(ops.add_field)
    (field,) = fields()
    use_engine(pose)
    render = scene.render
    render.use_border, render.border_min_x, render.border_max_x, render.border_max_y = True, 0.3, 0.7, 0.6
    render_still(out, "region")
    render.use_border, crop = False, field.data.nerfsmith_field
    crop.use_crop, crop.crop_high[2] = True, 0
    render_still(out, "cropped")
    top = max((field.matrix_world @ vertex.co).z for vertex in field.data.vertices[4:])
    crop.use_crop = False

    render.image_settings.file_format, render.filepath, scene.frame_end = "OPEN_EXR_MULTILAYER", f"{out}/frame#", 2
    for frame, hidden in ((1, False), (2, True)):
        field.hide_render = hidden
        field.keyframe_insert("hide_render", frame=frame)
    bpy.ops.render.render(animation=True)
    covered = [float(exr_channels(Path(out, f"frame{frame}.exr"))["Combined.A"].mean()) for frame in (1, 2)]
    return {
        "rotation_and_scale": np.array(move.to_3x3()).tolist(),
        "eye": eye[:],
        "crop_top": top,
        "animation": covered,
    }


def moved_project(project, pose):
    bpy.ops.wm.save_as_mainfile(filepath=f"{project}/scene.blend")
    moved = shutil.copytree(project, f"{project} copy")
    settings().steps = ENDLESS_STEPS
    task = start_training()
    bpy.ops.wm.open_mainfile(filepath=f"{moved}/scene.blend")
    seen = {"interrupted": [task.worker.process.wait(120), str(task.run), activity().busy], "moved": moved}
    seen["moved_paths"] = [settings().run, settings().folder, fields()[0].data.nerfsmith_field.run]
    return seen | {"moved_coverage": float((full_resolution_frame(pose).depth > 0).mean())}


def field_lifecycle(archive, environment, dataset, project, out, pose):
    """Train, render and move a project, then return in the middle of training, so that Blender seems to crash."""
    set_up(archive, environment, dataset, f"{project}/output")
    seen = live_training(pose, out) | final_renders(pose, out) | moved_project(project, pose)
    settings().steps = ENDLESS_STEPS
    task = start_training(steps=30)
    return seen | {"orphan": [task.worker.process.pid, str(task.run), task.progress.step]}


def memory_over_rounds(archive, environment, dataset, folder, pose, count):
    """Train and import repeatedly. Return each round's data-block count, and Blender's and the backend's kilobytes."""
    set_up(archive, environment, dataset, folder)
    bpy.context.preferences.edit.undo_steps = 2  # undo history uses memory too, but Blender limits it
    settings().steps, settings().mesh_resolution, settings().orbit_views = 40, 16, 1
    kinds = [getattr(bpy.data, each.identifier) for each in bpy.data.bl_rna.properties if each.type == "COLLECTION"]
    seen = []
    for _ in range(count):
        task = press(ops.train)
        extension_module("addon.ui.training_icons").training_icons.preview(task)
        full_resolution_frame(pose)
        press(ops.add_views)
        press(ops.add_mesh)
        pages = [Path(f"/proc/{pid}/statm").read_text().split()[1] for pid in ("self", task.worker.process.pid)]
        seen.append([sum(map(len, kinds)), *(int(count) * os.sysconf("SC_PAGE_SIZE") // 1024 for count in pages)])
    return seen

"""The Results step, driven through its operators on a trained run. Runs inside bpy."""

import json
import os
import re
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import bpy
import numpy as np
from bpy_extras.object_utils import world_to_camera_view
from driving import run_timers
from mathutils import Euler, Vector

from nerfsmith.addon.activity import activity, poll
from nerfsmith.addon.field.objects import run_of
from nerfsmith.addon.field.progressive import ProgressiveRender, SentRequest
from nerfsmith.addon.results.geometry import import_mesh
from nerfsmith.addon.results.placing import is_result, results_collections, results_of
from nerfsmith.addon.results.scene_cameras import scene_camera, write_cameras_file
from nerfsmith.addon.results.subjects import record_capture, record_run, results_group
from nerfsmith.addon.results.visibility import source_revealed
from nerfsmith.addon.steps import all_steps
from nerfsmith.addon.steps.paths import output_folder
from nerfsmith.addon.steps.results import add_mesh
from nerfsmith.addon.training_task import TrainingTask
from nerfsmith.backend.protocol.requests import RenderViewport
from nerfsmith.backend.runtime.events import Finished, Notice
from nerfsmith.datasets.errors import Hint, Message

ops = bpy.ops.nerfsmith


def set_up(run):
    bpy.ops.preferences.addon_enable(module="nerfsmith")
    bpy.context.preferences.addons["nerfsmith"].preferences.environment = os.environ["TEST_BACKEND"]
    scene = bpy.context.scene
    scene.nerfsmith.run, scene.nerfsmith.device, scene.nerfsmith.mesh_resolution = run, "cpu", 48
    scene.render.resolution_x, scene.render.resolution_y, scene.render.film_transparent = 48, 48, True
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 8, False
    scene.cycles.filter_width = 1
    scene.camera.location, scene.camera.rotation_euler = (10, -8, 0), (np.pi / 2, 0, 0)
    return scene, scene.nerfsmith


def press(operator):
    assert operator() == {"FINISHED"}
    run_timers([poll], lambda: not activity.busy)
    assert not activity.task.error, activity.task.error
    bpy.context.view_layer.update()
    return activity.task.notices[-1]


def pixels(image):
    return np.array(image.pixels).reshape(-1, image.size[0], 4)[::-1].tolist()


def rendered_alone(scene, shown):
    for item in scene.objects:
        item.hide_render = item not in shown
    return rendered(scene)


def rendered(scene):
    scene.render.filepath = str(Path("render.png").absolute())
    bpy.ops.render.render(write_still=True)
    image = bpy.data.images.load(scene.render.filepath)
    values = pixels(image)
    bpy.data.images.remove(image)
    return values


def count_data_blocks():
    kinds = ("objects", "cameras", "images", "meshes", "materials", "volumes", "node_groups", "actions")
    return [len(getattr(bpy.data, kind)) for kind in kinds]


def geometry(scene):
    seen = {}
    for kind in ("mesh", "volume", "points"):
        press(getattr(ops, f"add_{kind}"))
        seen[kind] = rendered_alone(scene, results_of(scene, kind))
    return seen


def views(scene, settings):
    settings.view_path = "camera"
    press(ops.add_views)
    (view,) = results_of(scene, "view")
    seen = {"camera": pixels(view.data.background_images[0].image), "pose": np.array(view.matrix_world).tolist()}
    settings.view_form = "planes"
    press(ops.add_views)
    seen["plane"] = rendered_alone(scene, results_of(scene, "view"))

    settings.view_path, settings.view_form = "test", "cameras"
    seen["compared"] = press(ops.add_views)
    settings.picture = "truth"
    backgrounds = results_of(scene, "view")[1].data.background_images
    (seen["truth"],) = (pixels(each.image) for each in backgrounds if each.show_background_image)
    return seen


def cropped_view(scene, settings):
    """Return a view of the field, cropped at the height of the horizontal camera."""
    press(ops.add_field)
    (field,) = results_of(scene, "field")
    crop = field.data.nerfsmith_field
    crop.use_crop, crop.crop_high[2], settings.view_path = True, -field.location.z, "camera"
    press(ops.add_views)
    bpy.data.objects.remove(field)
    return pixels(results_of(scene, "view")[0].data.background_images[0].image)


def animation(scene, settings):
    camera, scene.frame_start, scene.frame_end = scene.camera, 5, 7
    for frame, x, lens in ((5, 9, 40), (7, 11, 60)):
        camera.location.x, camera.data.lens = x, lens
        camera.keyframe_insert("location", frame=frame)
        camera.data.keyframe_insert("lens", frame=frame)
    scene.frame_set(6)
    settings.view_path, settings.view_form, settings.view_video = "animation", "sequence", True
    seen = {"notice": press(ops.add_views), "frame_after": scene.frame_current, "projections": []}
    (view,) = results_of(scene, "view")
    background = view.data.background_images[0]
    for frame in (5, 6, 7):
        scene.frame_set(frame)
        seen["projections"].append([world_to_camera_view(scene, each, Vector((9, 1, 1)))[:] for each in (camera, view)])
    user = background.image_user
    return seen | {"played": [background.image.source, user.frame_start, user.frame_duration, user.frame_offset]}


def show_modes(scene, settings):
    cube, (mesh,), seen = scene.objects["Cube"], results_of(scene, "mesh"), {}
    for showing in ("source", "result", "side_by_side", "both"):
        settings.showing = showing
        bpy.context.view_layer.update()
        seen[showing] = [cube.visible_get(), mesh.visible_get(), round(mesh.matrix_world.translation.x, 3)]
    cube.hide_set(True)
    settings.showing = "result"
    settings.showing = "both"
    return seen | {"hidden_by_the_user": not cube.visible_get()}


def surroundings(scene, settings):
    """Try the Show modes with a wide floor under the cube, and again with that floor as the stored selection."""
    cube, (mesh,), seen = scene.objects["Cube"], results_of(scene, "mesh"), []
    cube.hide_set(False)
    bpy.ops.mesh.primitive_plane_add(size=100, location=(0, 0, -1))
    floor = bpy.context.object
    cube.hide_render = False
    for settings.subject in ("scene", "selection"):
        settings.showing = "result"
        shown = [cube.visible_get(), floor.visible_get()]
        settings.showing = "side_by_side"
        seen.append([*shown, round(mesh.delta_location.x, 3)])
    settings.showing = "both"
    return seen


def tilted(scene, run):
    upright = np.array(Euler((np.pi / 2, 0, 0)).to_matrix().to_4x4())
    mesh = import_mesh(scene, Path(run, "mesh-001.ply"), "fast", upright)
    bpy.context.view_layer.update()
    seen = {"own": np.array(mesh.matrix_basis).tolist(), "world": np.array(mesh.matrix_world).tolist()}
    import_mesh(scene, Path(run, "mesh-001.ply"), "fast")
    return seen | {"empties_left": [item.name for item in scene.objects if is_result(item) and item.type == "EMPTY"]}


def start_afresh(run):
    """Remove every result and every object but the cube, the light and the camera, without restarting the backend."""
    scene, settings = bpy.context.scene, bpy.context.scene.nerfsmith
    settings.showing, settings.subject, settings.run, settings.mesh_resolution = "both", "scene", run, 24
    settings.view_path, settings.orbit_views, settings.view_form, settings.view_video = "orbit", 1, "planes", False
    others = [item for item in scene.objects if item.name not in ("Cube", "Light", "Camera")]
    bpy.data.batch_remove([*others, *results_collections(scene)])
    bpy.data.orphans_purge(do_recursive=True)
    scene.camera, scene.objects["Cube"].hide_render = scene.objects["Camera"], False
    return scene, settings


def copy_of_run(run, name, dataset=None):
    copy = shutil.copytree(run, Path(run).with_name(name), ignore=shutil.ignore_patterns("*-00*"))
    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | {"dataset": dataset or config["dataset"]}))
    return str(copy)


def two_subjects(run):
    """Add every kind of result from a run, then from a run of another dataset, then from another run of the first."""
    (scene, settings), seen = start_afresh(run), []
    for settings.run in (run, copy_of_run(run, "other", "../photos"), copy_of_run(run, "again")):
        for operator in (ops.add_field, ops.add_mesh, ops.add_volume, ops.add_points, ops.add_views):
            press(operator)
        seen.append({item.name: item.session_uid for item in scene.objects if is_result(item)})
    cube, groups = scene.objects["Cube"], []
    for number, source in enumerate([[cube], [scene.camera], [cube]]):
        record_capture(scene, Path(f"dataset-{number}").resolve(), source)
        record_run(scene, Path(f"run-{number}").resolve(), Path(f"dataset-{number}").resolve())
        groups.append(results_group(scene, Path(f"run-{number}").resolve(), "nerf"))
    settings.subjects.clear()
    return {"results": seen, "captures": groups}


def render_visibility(run):
    """Return whether Cycles renders the cube, and the results to its right, in each state."""
    scene, settings = start_afresh(run)
    scene.camera.animation_data_clear()
    scene.camera.data.animation_data_clear()
    scene.camera.location, scene.camera.data.lens, scene.cycles.samples = (5, -25, 0), 50, 1

    def halves():
        alpha = np.array(rendered(scene))[..., 3]
        return [bool(alpha[:, :20].max() > 0.5), bool(alpha[:, 20:].max() > 0.5)]

    press(ops.add_field)
    all_steps._run_in_sequence(
        [add_mesh], scene, SimpleNamespace(notices=[], warnings=[])
    )  # the last step of Make a NeRF
    run_timers([poll], lambda: not activity.busy)
    seen, (mesh,) = {"made": halves()}, results_of(scene, "mesh")
    mesh.hide_set(False)
    seen["mesh shown"] = halves()
    with source_revealed(scene):
        seen["for a capture"] = halves()
    seen["after a capture"] = halves()
    mesh.hide_viewport = True
    seen["mesh disabled"] = halves()
    mesh.hide_render = False
    bpy.context.view_layer.update()
    seen["overridden"] = not mesh.hide_render
    for operator in (ops.add_mesh, ops.add_volume, ops.add_points, ops.add_views):
        press(operator)
    for settings.showing in ("source", "result", "both"):
        seen[settings.showing] = halves()
    scene.objects["Cube"].hide_set(True)
    seen["hidden by the user"] = halves()
    scene.objects["Cube"].hide_set(False)
    return seen


def shared_project(run):
    """Save a project in a home folder. Open a copy of it, a copy of its .blend alone, and append its field."""
    home = Path(run).parent.resolve() / "alice"
    project, outside = home / "work" / "project", home / "photos"
    outside.mkdir(parents=True)
    scene, settings = start_afresh(str(shutil.copytree(run, project / "run")))
    for operator in (ops.add_field, ops.add_volume, ops.add_views):
        press(operator)
    settings.dataset = str(outside)
    settings.subjects.clear()
    record_run(scene, project / "run", outside)
    unsaved = [output_folder(scene), output_folder(scene)]

    def paths():
        scene = bpy.context.scene
        files = [each.filepath for each in (*bpy.data.volumes, *bpy.data.images) if each.filepath and each.users]
        own = [scene.nerfsmith.run, run_of(*results_of(scene, "field")), scene.nerfsmith.dataset]
        return own + [Path(bpy.path.abspath(file)).resolve() for file in files]

    seen = {"home": home, "before": paths()}
    with patch.dict(os.environ, HOME=str(home), USERPROFILE=str(home)):
        bpy.ops.wm.save_as_mainfile(filepath=str(project / "scene.blend"), compress=False)
        seen["after"], seen["leaks"] = paths(), re.findall(rb"alice[ -~]*", (project / "scene.blend").read_bytes())
        bpy.ops.wm.save_as_mainfile(filepath=str(home / "saved as.blend"))
        (home / "alone").mkdir()
        shutil.copy(project / "scene.blend", home / "alone")
        shutil.copytree(project, home / "copy")
        for name in ("saved as.blend", "copy/scene.blend", "alone/scene.blend"):
            bpy.ops.wm.open_mainfile(filepath=str(home / name))
            seen[name] = paths()
        bpy.ops.wm.read_homefile()
        unsaved.append(output_folder(bpy.context.scene))
        bpy.ops.wm.append(directory=str(home / "copy/scene.blend/Object"), filename="NeRF fast field")
        seen["appended"] = run_of(bpy.data.objects["NeRF fast field"])
    return seen | {"unsaved": unsaved}


def lost_frames(run):
    """Answer a viewport's requests with a file that is gone."""
    request = RenderViewport(Path(run), Path("view.npy"), np.eye(4).tolist(), (8, 8), (8, 8, 4, 4))
    backend = SimpleNamespace(poll=lambda _: [Finished({"frame": "gone.npy", "seconds": 0})], log=None)
    render, seen = ProgressiveRender(request), []
    for _ in range(2):
        render.pending = SentRequest(request, 1, None, backend, 1)
        render.receive()
        seen.append(render.failure and render.failure.message)
    return seen


def results_step(run):
    scene, settings = set_up(run)
    ops.use_standard_colours()
    seen = {"standard": scene.view_settings.view_transform, "offered_again": ops.use_standard_colours.poll()}
    seen |= {"geometry": geometry(scene), "views": views(scene, settings)}
    seen |= {"cropped": cropped_view(scene, settings), "animation": animation(scene, settings)}
    seen["blocks"] = count_data_blocks()
    for operator in (ops.add_views, ops.add_mesh, ops.add_volume, ops.add_points):
        press(operator)
    seen |= {
        "blocks_again": count_data_blocks(),
        "show_modes": show_modes(scene, settings),
        "tilted": tilted(scene, run),
    }
    seen["surroundings"] = surroundings(scene, settings)
    seen["subjects"] = two_subjects(run)
    seen["visibility"] = render_visibility(run)
    seen["shared"] = shared_project(run)
    seen["lost_frames"] = lost_frames(run)
    activity.close()
    return seen


def turned_run(run, dataset):
    """Return the direction that is turned to +z, for a scene camera's view and for the dataset's cameras."""
    scene, settings = set_up(run)
    placement = write_cameras_file(Path("cameras.json").resolve(), scene, Path(run), [scene_camera(scene, None)])
    seen = {"view": placement[2, :3].tolist()}
    settings.dataset = dataset
    for up in ("auto", "+x"):
        settings.up = up
        press(ops.show_cameras)
        seen[up] = list(bpy.data.objects["Dataset training cameras"].matrix_world[2])[:3]
    return seen


def stopped_training():
    uid, warning = bpy.context.scene.session_uid, Message("Not right.", Hint("Give a larger {length}."))
    task = TrainingTask("train", None, 1, uid, lambda *_: "Done.", run=Path(), on_first_preview=None, stopping=True)
    for event in (Notice("Leaving out r_4.png."), Notice(warning), Finished({"warnings": [str(warning)]}, True)):
        task.handle_event(event)
    return task.notices, task.warnings

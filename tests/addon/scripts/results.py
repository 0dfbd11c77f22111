"""The Results step, driven through its operators on a trained run. Runs inside bpy."""

import sys
from pathlib import Path

import bpy
import numpy as np
from bpy_extras.object_utils import world_to_camera_view
from driving import run_timers
from mathutils import Euler, Vector

from nerfsmith.addon.activity import activity, poll
from nerfsmith.addon.results.geometry import import_mesh
from nerfsmith.addon.results.placing import is_result, results_of

ops = bpy.ops.nerfsmith


def set_up(run):
    bpy.ops.preferences.addon_enable(module="nerfsmith")
    bpy.context.preferences.addons["nerfsmith"].preferences.environment = sys.prefix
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
    activity.close()
    return seen

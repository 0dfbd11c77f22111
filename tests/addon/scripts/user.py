"""A user who drives the installed extension through its operators. Runs inside bpy, and returns what it observed."""

import json
import runpy
import sys
import zipfile
from pathlib import Path

import bpy
import numpy as np
from bpy_extras.object_utils import world_to_camera_view
from driving import install, refusal, run_timers
from mathutils import Vector

REPOSITORY = "user_default"


def build(root, folder):
    return runpy.run_path(f"{root}/tools/build_zip.py")["build_zip"](Path(folder))


def wait(extension, until=lambda task: False):
    module = sys.modules[f"{extension}.addon.activity"]
    assert bpy.app.timers.is_registered(module.poll)
    run_timers([module.poll], lambda: not module.activity.busy or until(module.activity.task))
    return module.activity.task


def press(extension, operator):
    assert operator() == {"FINISHED"}
    task = wait(extension)
    assert not task.error, task.error
    return task.notices


def without_backend(archive):
    folder = Path(bpy.utils.user_resource("EXTENSIONS", path=REPOSITORY, create=True), "nerfsmith-main")
    zipfile.ZipFile(archive).extractall(folder)
    for name in ("torch", "PIL", "imageio", "tqdm", "pydantic", "scipy", "nerfsmith"):
        sys.modules[name] = None  # as in Blender's own Python, importing these now fails
    extension = f"bl_ext.{REPOSITORY}.{folder.name}"
    bpy.ops.preferences.addon_enable(module=extension)
    settings = bpy.context.scene.nerfsmith
    settings.train_views, settings.val_views, settings.test_views, settings.size = 1, 0, 0, (16, 16)
    seen = {"captured": press(extension, bpy.ops.nerfsmith.capture), "dataset": settings.dataset}
    seen["advice"] = refusal(bpy.ops.nerfsmith.train)
    bpy.ops.preferences.addon_disable(module=extension)
    return seen | {"left_behind": hasattr(bpy.types.Scene, "nerfsmith") or hasattr(bpy.types, "NERFSMITH_PT_train")}


def spotted_block(centre, half_sides, spot):
    """Turn the startup cube into a blue block, with a red spot around the point `spot` on its top."""
    block = bpy.data.objects["Cube"]
    block.location, block.scale = centre, half_sides
    tree = block.active_material.node_tree
    kinds = ("NewGeometry", "VectorMath", "ValToRGB", "Emission")
    geometry, distance, ramp, emission = (tree.nodes.new(f"ShaderNode{kind}") for kind in kinds)
    distance.operation, distance.inputs[1].default_value = "DISTANCE", spot
    ramp.color_ramp.interpolation = "CONSTANT"
    inside, outside = ramp.color_ramp.elements
    inside.color, outside.color, outside.position = (0.9, 0.02, 0.02, 1), (0.02, 0.1, 0.8, 1), 0.9
    tree.links.new(geometry.outputs["Position"], distance.inputs[0])
    tree.links.new(distance.outputs["Value"], ramp.inputs[0])
    tree.links.new(ramp.outputs[0], emission.inputs[0])
    tree.links.new(emission.outputs[0], tree.nodes["Material Output"].inputs[0])
    bpy.context.scene.view_settings.view_transform = "Standard"
    return block


def scene_state():
    scene, layer = bpy.context.scene, bpy.context.view_layer
    own = [item for item in scene.objects if "nerfsmith_result" not in item]
    objects = [(item.name, item.visible_camera, list(item.location)) for item in own]
    objects += [item.name for item in scene.objects if item.select_get()]
    render = scene.render
    return [
        objects,
        layer.objects.active.name,
        scene.camera.name,
        render.engine,
        render.resolution_x,
        bpy.data.filepath,
    ]


def view_report(camera, spot):
    """Return the pixel to which Blender projects `spot` in a camera's background, and the centre of the red pixels."""
    scene, image = bpy.context.scene, camera.data.background_images[0].image
    width, height = image.size
    x, y, _ = world_to_camera_view(scene, camera, Vector(spot))
    frame_width = height * scene.render.resolution_x / scene.render.resolution_y  # the image is fitted by its height
    pixels = np.array(image.pixels).reshape(height, width, 4)
    red = (pixels[..., 0] > pixels[..., 2]) & (pixels[..., 3] > 0.5)
    projected = [(x - 0.5) * frame_width + width / 2, y * height]
    return {"projected": projected, "rendered": (np.argwhere(red).mean(0)[::-1] + 0.5).tolist()}


def mesh_report(mesh):
    colours = mesh.data.color_attributes[0]
    (shown,) = (node.attribute_name for node in mesh.active_material.node_tree.nodes if node.type == "ATTRIBUTE")
    return {
        "vertices": [list(mesh.matrix_world @ vertex.co) for vertex in mesh.data.vertices],
        "colours": [list(value.color)[:3] for value in colours.data],
        "colours_shown": shown == colours.name,
    }


def whole_loop(archive, environment, folder, centre, half_sides, spot, steps):
    extension = install(archive)
    bpy.context.preferences.addons[extension].preferences.environment = environment
    settings, ops = bpy.context.scene.nerfsmith, bpy.ops.nerfsmith
    settings.subject, settings.subject_object = "object", spotted_block(centre, half_sides, spot)
    bpy.ops.wm.save_as_mainfile(filepath=str(Path(folder, "block.blend")))
    settings.layout, settings.size, settings.samples = "sphere", (64, 64), 8
    settings.train_views, settings.val_views, settings.test_views = 40, 0, 2
    settings.length, settings.device, settings.orbit_views, settings.mesh_resolution = "steps", "cpu", 3, 48
    bpy.ops.object.select_all(action="INVERT")  # deselect the source, because hiding it later would deselect it
    seen = {"before": scene_state(), "early": refusal(ops.train)}

    press(extension, ops.capture)
    for preset, count in steps.items():
        settings.preset, settings.steps = preset, count
        for operator in (ops.train, ops.add_views, ops.add_mesh):
            press(extension, operator)
        bpy.context.view_layer.update()
        results = bpy.data.collections[f"NeRF {preset}"].objects
        seen[preset] = {
            "names": sorted(results.keys()),
            "views": [view_report(item, spot) for item in results if item.type == "CAMERA"],
            "mesh": mesh_report(results[f"NeRF {preset} mesh"]),
        }
    seen["after"] = scene_state()

    def count_data_blocks():
        return [len(getattr(bpy.data, kind)) for kind in ("objects", "cameras", "images", "meshes", "materials")]

    seen["blocks"] = count_data_blocks()
    for operator in (ops.add_views, ops.add_mesh):
        press(extension, operator)
    seen["blocks_again"] = count_data_blocks()

    settings.preset, settings.steps = "fast", 1_000_000
    ops.train()
    wait(extension, until=lambda task: task.progress.step)
    seen["second_task"] = refusal(ops.capture)
    seen["stopped_training"] = press(extension, ops.stop)
    seen["stopped_run"] = settings.run

    settings.train_views, dataset = 5000, settings.dataset
    ops.capture()
    seen["stopped_capture"] = press(extension, ops.stop)
    seen["kept_dataset"] = settings.dataset == dataset

    settings.dataset = folder
    ops.train()
    task = wait(extension)
    seen["error"] = task.error

    settings.dataset = dataset
    ops.train()
    task = wait(extension, until=lambda task: task.progress.step)
    seen["interrupted"] = [str(task.run), task.progress.step]
    bpy.ops.preferences.addon_disable(module=extension)
    return seen | {"backend_exit": task.worker.process.wait(30)}


def stored_project(archive, environment, blend, stored):
    """Open a .blend of an earlier version, and read back the settings that `stored` names."""
    extension = install(archive)
    bpy.context.preferences.addons[extension].preferences.environment = environment
    bpy.ops.wm.open_mainfile(filepath=blend)
    scene = bpy.context.scene
    owners = {"scene": scene.nerfsmith}
    if "field" in stored:
        owners["field"] = bpy.data.meshes["NeRF fast field"].nerfsmith_field
    seen = {"paths": [scene.nerfsmith.dataset, scene.nerfsmith.run], "subject": scene.nerfsmith.subject_object.name}
    for part, owner in owners.items():
        values = {name: getattr(owner, name) for name in stored[part]["values"]}
        menus = {name: owner.bl_rna.properties[name].enum_items for name in stored[part]["menus"]}
        seen[part] = {
            "values": json.loads(json.dumps(values, default=list)),
            "menus": {name: {item.identifier: item.value for item in items} for name, items in menus.items()},
        }
    if "field" in owners:
        scene.nerfsmith.device, scene.render.engine, scene.render.resolution_percentage = "cpu", "NERFSMITH", 5
        bpy.data.objects["NeRF fast field"].location.x -= 3  # into the startup camera's view
        owners["field"].use_crop = False
        bpy.ops.render.render()
        bpy.data.images["Render Result"].save_render(str(Path("render.png").resolve()))
        seen["render"] = Path("render.png").resolve()
        press(extension, bpy.ops.nerfsmith.add_field)
        seen["fields"] = [item.name for item in scene.objects if item.get("nerfsmith_result") == "field"]
    bpy.ops.preferences.addon_disable(module=extension)
    return seen

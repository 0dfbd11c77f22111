"""Capturing through the panel's buttons. Runs inside bpy."""

from dataclasses import asdict
from pathlib import Path

import bpy
import numpy as np
from driving import run_timers
from scenes import cube, empty_scene, glow, glowing_ball, image_file, save, texture

import nerfsmith
from nerfsmith.addon.activity import activity, poll
from nerfsmith.addon.capture.preview import rig_preview
from nerfsmith.addon.results.placing import place_results
from nerfsmith.datasets.errors import UserError


def panel(folder, **values):
    """Register the add-on, and return the scene's settings with values for a tiny capture."""
    if not hasattr(bpy.types.Scene, "nerfsmith"):
        nerfsmith.register()
    settings = bpy.context.scene.nerfsmith
    tiny = {"train_views": 2, "val_views": 0, "test_views": 0, "size": (32, 32), "samples": 4, "folder": folder}
    for name, value in (tiny | values).items():
        setattr(settings, name, value)
    return settings


def press(operator, until=lambda: False):
    """Run an operator until its task ends or `until` is true, and return the chosen dataset's path."""
    assert operator() == {"FINISHED"}
    run_timers([poll], lambda: not activity.busy or until())
    if activity.task.error:
        raise UserError(activity.task.error)
    return bpy.context.scene.nerfsmith.dataset


def file_state():
    """Return the selection, the mode and every non-pointer property of the file's data-blocks."""
    kinds = ("objects", "meshes", "materials", "images", "cameras", "collections", "worlds")
    scene = bpy.context.scene
    blocks = [block for kind in kinds for block in getattr(bpy.data, kind)] + [scene, scene.render, scene.cycles]
    plain = [
        (repr(block), field.identifier, str(np.array(getattr(block, field.identifier))))
        for block in blocks
        for field in block.bl_rna.properties
        if field.type not in ("POINTER", "COLLECTION") and field.identifier != "bound_box"  # saving updates it
    ]
    return plain, bpy.data.filepath, bpy.context.mode, [item.select_get() for item in scene.objects]


def unsaved_work(folder):
    """Capture four objects in a row along x, each of which looks different from its state in the saved file.

    Return the dataset's path, each object's current centre, and whatever the capture changed in the file.
    """
    import bmesh  # this module exists only after bpy is loaded

    empty_scene()
    image_file(Path(folder, "paint.png"), (0, 0, 0))
    painting = bpy.data.images.load(str(Path(folder, "paint.png")))
    painted, driven, keyed = (
        cube(name, location=(3 * x, 0, 0)) for x, name in enumerate(("Painted", "Driven", "Keyed"))
    )
    texture(glow(painted, (0, 0, 0)), painting)
    painted.modifiers.new("Round", "SUBSURF")
    bpy.ops.mesh.primitive_grid_add(x_subdivisions=2, y_subdivisions=2, location=(-3, 0, 6))
    cloth = bpy.context.object
    glow(cloth, (1, 1, 0))
    cloth.modifiers.new("Cloth", "CLOTH")
    cloth.modifiers.new("Thickness", "SOLIDIFY").thickness = 1
    glow(keyed, (0, 0, 1))
    keyed.location.z = 30
    keyed.keyframe_insert("location", frame=1)
    save(Path(folder, "work.blend"))
    bpy.ops.wm.open_mainfile(filepath=bpy.data.filepath, use_scripts=True)
    scene = bpy.context.scene
    driven, keyed, cloth = (scene.objects[name] for name in ("Driven", "Keyed", "Grid"))
    cache = cloth.modifiers["Cloth"].point_cache
    cache.frame_end, cache.use_disk_cache = 30, True
    with bpy.context.temp_override(active_object=cloth, point_cache=cache):
        bpy.ops.ptcache.bake(bake=True)
    bpy.app.driver_namespace["from_an_add_on"] = lambda: 1.0
    glow(driven, (0, 0, 0)).driver_add("default_value", 1).driver.expression = "from_an_add_on()"
    scene.frame_set(30)
    bpy.data.images["paint.png"].pixels = (1, 0, 0, 1) * 16
    keyed.location.z = 0
    bpy.context.view_layer.objects.active = scene.objects["Painted"]
    bpy.ops.object.select_all(action="DESELECT")
    bpy.ops.object.mode_set(mode="EDIT")
    mesh = bmesh.from_edit_mesh(scene.objects["Painted"].data)
    bmesh.ops.translate(mesh, verts=mesh.verts, vec=(0, 0, 3))
    bmesh.update_edit_mesh(scene.objects["Painted"].data)

    panel(folder, layout="forward", size=(64, 64))
    graph = bpy.context.evaluated_depsgraph_get()
    fallen = np.mean([cloth.matrix_world @ vertex.co for vertex in cloth.evaluated_get(graph).data.vertices], 0)
    before = file_state()
    dataset = press(bpy.ops.nerfsmith.capture)
    changed = [pair for pair in zip(before[0], file_state()[0], strict=True) if pair[0] != pair[1]]
    centres = {"painted": (0, 0, 3), "driven": (3, 0, 0), "keyed": (6, 0, 0), "cloth": fallen.tolist()}
    return dataset, centres, changed + [before[1:]] * (before[1:] != file_state()[1:])


def stop_import_and_repeat(folder):
    """Capture a stored selection, stopping and resuming after an edit. Then import a mesh and capture once more."""
    scene = empty_scene()
    other, subject = cube("Other", location=(9, 0, 0)), cube("-Subject 'é' 立方")
    panel(folder, train_views=40, size=(24, 24), subject="selection")
    subject.select_set(False)
    other.select_set(True)
    first = Path(folder, "dataset-001")
    press(bpy.ops.nerfsmith.capture, until=(first / "train" / "r_0.png").exists)
    press(bpy.ops.nerfsmith.stop)
    early = {path.name: path.stat().st_mtime_ns for path in first.glob("train/r_*.png")}
    subject.scale.z = 3
    press(bpy.ops.nerfsmith.resume_capture)
    subject.scale.z = 1
    result = glowing_ball("Result", (0, 0, 1), 1, (0, 1, 0))
    scene.collection.objects.unlink(result)
    place_results(scene, [result], "fast", "mesh")
    return early, str(first), press(bpy.ops.nerfsmith.capture)


def levels(folder):
    """Return the quality settings at first and after each change, the rig preview's cameras, and the final settings."""
    bpy.ops.wm.read_homefile(use_factory_startup=True)
    panel(folder)
    bpy.ops.wm.read_homefile(use_factory_startup=True)
    scene, seen = bpy.context.scene, []
    settings = scene.nerfsmith
    for change in (
        lambda: None,
        lambda: setattr(settings, "quality", "standard"),
        lambda: setattr(settings, "samples", 3),
        bpy.ops.nerfsmith.use_paper_setup,
    ):
        change()
        seen.append([settings.quality, settings.to_capture_settings().views, settings.to_capture_settings().resolution])
    scene.objects["Cube"].location = (5, 6, 7)
    settings = panel(folder, layout="sphere", limit_elevation=True, azimuth=1.0, test_views=2)
    preview = rig_preview(scene, bpy.context.evaluated_depsgraph_get(), settings.to_capture_settings())
    save(Path(folder, "scene.blend"))
    positions = {split: ends[::16].tolist() for split, ends in preview.lines.items()}
    return seen, positions, asdict(settings.to_capture_settings())

"""The demo's two Blender tasks: building the scene before capture, and adding the results after training."""

from pathlib import Path

import bpy

from ...datasets.files import atomic_write
from ..capture.loading import load_scene, start_empty_scene
from ..results.geometry import import_mesh
from ..results.views import import_views
from ..results.visibility import apply_show_mode
from .orrery import build_orrery

SOURCE_COLLECTION = "Orrery"


def save_demo_scene(path: Path) -> None:
    scene = start_empty_scene()
    scene.render.engine = "CYCLES"  # type: ignore[assignment]
    scene.render.resolution_x = scene.render.resolution_y
    scene.collection.children.link(bpy.data.collections.new(SOURCE_COLLECTION))
    layer = bpy.context.view_layer
    layer.active_layer_collection = layer.layer_collection.children[SOURCE_COLLECTION]
    build_orrery(scene)
    _save(path)


def add_demo_results(path: Path, views: Path, mesh: Path, preset: str) -> None:
    scene = load_scene(path)
    scene.camera = import_views(scene, views, preset)[0]
    import_mesh(scene, mesh, preset)
    # The source is hidden because the imported mesh coincides with it.
    apply_show_mode(scene, "result", lambda: bpy.data.collections[SOURCE_COLLECTION].all_objects)
    bpy.ops.file.make_paths_relative()
    _save(path)


def _save(path: Path) -> None:
    with atomic_write(path) as temp_path:  # saving over the file itself would leave a .blend1
        bpy.ops.wm.save_as_mainfile(filepath=str(temp_path), copy=True, compress=True)

"""Print how well a run's mesh and volume match the model that was captured, as JSON. This needs the bpy module.

    nerfsmith capture MODEL --out DATASET && nerfsmith train DATASET --out RUN
    python benchmarks/geometry.py MODEL RUN [--pictures DIR]

The source's visible surface is where the training cameras' rays meet it. Precision is the fraction of the mesh's area
that lies within 1% of the source's diagonal from that surface, and recall is the reverse. IoU compares Cycles'
silhouettes of the volume and of the mesh with the alpha of the dataset's test images.
"""

import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import bpy
import numpy as np
import trimesh
import tyro
from mathutils.bvhtree import BVHTree
from scipy.spatial import KDTree

from nerfsmith.addon.cameras import camera_object
from nerfsmith.addon.capture.loading import load_scene, start_empty_scene
from nerfsmith.addon.results.display import use_standard_colours
from nerfsmith.addon.results.geometry import import_mesh, import_volume
from nerfsmith.backend.api.results import export
from nerfsmith.backend.io.dataset_loader import read_dataset
from nerfsmith.backend.io.images import read_rgba
from nerfsmith.backend.runs.run import Run
from nerfsmith.datasets.cameras import Array, Camera

TOLERANCE, SURFACE_SAMPLES, SILHOUETTE_VIEWS = 0.01, 200_000, 4


def visible_surface(model: Path, cameras: list[Camera]) -> tuple[Array, float]:
    """Return uniform samples of the parts of the model that some camera sees, and the length of its diagonal."""
    load_scene(model)
    parts = []
    for instance in bpy.context.evaluated_depsgraph_get().object_instances:
        item: Any = instance.object
        if item.type == "MESH" and not item.hide_render:
            faces = [triangle.vertices[:] for triangle in item.data.loop_triangles]
            parts.append(trimesh.Trimesh([instance.matrix_world @ vertex.co for vertex in item.data.vertices], faces))
    source: Any = trimesh.util.concatenate(parts)
    tree, points = BVHTree.FromPolygons(source.vertices.tolist(), source.faces.tolist()), source.sample(SURFACE_SAMPLES)
    visible = np.zeros(len(points), bool)
    for camera in cameras:
        for index in np.flatnonzero(~visible):
            direction = points[index] - camera.position
            max_distance = np.linalg.norm(direction) - 1e-4 * source.scale
            visible[index] = tree.ray_cast(camera.position.tolist(), direction, max_distance)[0] is None
    return points[visible], source.scale


def mesh_scores(mesh: Path, visible: Array, diagonal: float) -> dict[str, float]:
    exported = trimesh.load_mesh(mesh).sample(SURFACE_SAMPLES)
    precision, recall = (
        float((KDTree(targets).query(queries)[0] < TOLERANCE * diagonal).mean())
        for queries, targets in ((exported, visible), (visible, exported))
    )
    return {"precision": precision, "recall": recall, "f_score": 2 * precision * recall / (precision + recall)}


def render_alpha(scene: Any, camera: Camera, path: Path) -> Array:
    scene.camera = camera_object("Camera", camera, camera.width / camera.height)
    scene.collection.objects.link(scene.camera)
    distance = scene.camera.location.length
    scene.camera.data.clip_start, scene.camera.data.clip_end = distance / 1000, distance * 1000
    scene.render.engine, scene.cycles.samples, scene.cycles.use_denoising = "CYCLES", 8, False
    scene.render.resolution_x, scene.render.resolution_y = camera.width, camera.height
    scene.render.film_transparent, scene.render.filepath = True, str(path)
    use_standard_colours(scene)
    bpy.ops.render.render(write_still=True)
    return read_rgba(path)[..., 3] / 255


def main(model: Path, run: Path, /, pictures: Path | None = None) -> None:
    dataset = read_dataset(Run.open(run).config.dataset)
    training, testing = dataset.splits["train"], dataset.splits["test"]
    with TemporaryDirectory() as temporary:
        folder = (pictures or Path(temporary)).absolute()
        for name in ("mesh.ply", "volume.vdb"):
            export(run, folder / name, overwrite=True, quiet=True)
        cameras = [view.camera.transformed(dataset.dataset_to_scene) for view in training]
        scores = mesh_scores(folder / "mesh.ply", *visible_surface(model, cameras))
        for name, import_file in (("volume.vdb", import_volume), ("mesh.ply", import_mesh)):
            scene, ious = start_empty_scene(), []
            import_file(scene, folder / name, "benchmark")
            for index, view in enumerate(testing[:: max(1, len(testing) // SILHOUETTE_VIEWS)]):
                camera = view.camera.transformed(dataset.dataset_to_scene)
                rendered = render_alpha(scene, camera, folder / f"{Path(name).stem}-{index}.png") > 0.5
                truth = read_rgba(view.image)[..., 3] > 127
                ious.append((rendered & truth).sum() / (rendered | truth).sum())
            scores[f"{Path(name).stem}_iou"] = float(np.mean(ious))
    print(json.dumps(scores), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
    os._exit(0)  # bpy can hang as it exits

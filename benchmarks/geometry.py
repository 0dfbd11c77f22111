"""How well a run's mesh and volume match the model that was captured. Needs the bpy module.

    nerfsmith capture MODEL --out DATASET && nerfsmith train DATASET --out RUN
    python benchmarks/geometry.py MODEL RUN [--pictures DIR]

The source's visible surface is where the training cameras' rays meet it. Precision is the share of the mesh's whole
area that lies within 1% of the source's diagonal from that surface, and recall is the reverse. IoU compares Cycles'
silhouettes of the volume with the alpha of the dataset's test images.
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

TOLERANCE, SAMPLES, SILHOUETTES = 0.01, 200_000, 4


def visible_surface(model: Path, cameras: list[Camera]) -> tuple[Array, float]:
    """Points spread evenly over the parts of the model that some camera sees, and its diagonal."""
    load_scene(model)
    parts = []
    for instance in bpy.context.evaluated_depsgraph_get().object_instances:
        item: Any = instance.object
        if item.type == "MESH" and not item.hide_render:
            faces = [triangle.vertices[:] for triangle in item.data.loop_triangles]
            parts.append(trimesh.Trimesh([instance.matrix_world @ vertex.co for vertex in item.data.vertices], faces))
    source: Any = trimesh.util.concatenate(parts)
    tree, points = BVHTree.FromPolygons(source.vertices.tolist(), source.faces.tolist()), source.sample(SAMPLES)
    seen = np.zeros(len(points), bool)
    for camera in cameras:
        for number in np.flatnonzero(~seen):
            sight = points[number] - camera.position
            reach = np.linalg.norm(sight) - 1e-4 * source.scale
            seen[number] = tree.ray_cast(camera.position.tolist(), sight, reach)[0] is None
    return points[seen], source.scale


def mesh_scores(mesh: Path, visible: Array, diagonal: float) -> dict[str, float]:
    ours = trimesh.load_mesh(mesh).sample(SAMPLES)
    precision, recall = (
        float((KDTree(there).query(here)[0] < TOLERANCE * diagonal).mean())
        for here, there in ((ours, visible), (visible, ours))
    )
    return {"precision": precision, "recall": recall, "f_score": 2 * precision * recall / (precision + recall)}


def alpha_from(scene: Any, camera: Camera, path: Path) -> Array:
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
        for name, bring_in in (("volume.vdb", import_volume), ("mesh.ply", import_mesh)):
            scene, overlaps = start_empty_scene(), []
            bring_in(scene, folder / name, "benchmark")
            for number, view in enumerate(testing[:: max(1, len(testing) // SILHOUETTES)]):
                camera = view.camera.transformed(dataset.dataset_to_scene)
                ours = alpha_from(scene, camera, folder / f"{Path(name).stem}-{number}.png") > 0.5
                truth = read_rgba(view.image)[..., 3] > 127
                overlaps.append((ours & truth).sum() / (ours | truth).sum())
            scores[f"{Path(name).stem}_iou"] = float(np.mean(overlaps))
    print(json.dumps(scores), flush=True)


if __name__ == "__main__":
    tyro.cli(main)
    os._exit(0)  # bpy can hang as it exits

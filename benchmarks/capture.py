"""Time capture against a plain loop of renders, on a light scene and on two scenes of a million triangles.

    python benchmarks/capture.py

The plain loop is what a script does without nerfsmith: move the camera, render a still. It gets the same poses, size,
samples and light paths, and no denoising. The first view of each is left out, since it includes start-up.
This script needs the bpy module.
"""

import argparse
import math
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import bpy
import numpy as np

from nerfsmith.addon.cameras import camera_object, set_camera_pose
from nerfsmith.addon.capture.job import STAGE, capture_file
from nerfsmith.backend.config.capture import CaptureSettings, Shard
from nerfsmith.backend.runtime.events import Progress
from nerfsmith.datasets.formats.nerf_synthetic import read_synthetic

# Each scene has a number of triangles, and the levels of the subdivision modifier that brings it to that number.
SCENES = {"2,000 triangles": (2_000, 0), "A million triangles": (1_000_000, 0), "A million, subdivided": (1_000_000, 3)}


def save_scene(path: Path, triangles: int, levels: int) -> None:
    """Save Blender's startup scene, with a bumpy torus in place of its cube."""
    bpy.ops.wm.read_factory_settings()
    bpy.data.objects.remove(bpy.data.objects["Cube"])
    tube_segments = round(math.sqrt(triangles / 8 / 4**levels))
    ring: Any = bpy.data.objects.new("Ring", bpy.data.meshes.new("Ring"))
    ring.rotation_euler.x = 0.6
    bpy.data.collections["Collection"].objects.link(ring)
    around, tube = np.meshgrid(
        *(np.linspace(0, math.tau, n, endpoint=False) for n in (4 * tube_segments, tube_segments))
    )
    radius = 0.4 + 0.04 * np.sin(9 * around) * np.cos(5 * tube)
    axis_distance = 1 + radius * np.cos(tube)
    vertices = np.stack([axis_distance * np.cos(around), axis_distance * np.sin(around), radius * np.sin(tube)], -1)
    indices = np.arange(around.size).reshape(around.shape)
    faces = np.stack([np.roll(indices, step, (0, 1)) for step in ((0, 0), (0, -1), (-1, -1), (-1, 0))], -1)
    ring.data.from_pydata(vertices.reshape(-1, 3).tolist(), [], faces.reshape(-1, 4).tolist())
    if levels:
        ring.modifiers.new("Subdivision", "SUBSURF").render_levels = levels
    bpy.ops.wm.save_as_mainfile(filepath=str(path), compress=False)


def captured_views(scene: Path, out: Path, settings: CaptureSettings) -> Iterator[None]:
    """Capture the scene, and yield after each view."""
    for event in capture_file(scene, out, settings, overwrite=False, shard=Shard()):
        if isinstance(event, Progress) and event.stage == STAGE and event.fraction:
            yield


def plain_views(path: Path, out: Path, settings: CaptureSettings) -> Iterator[None]:
    """Render the cameras of the dataset in `out` as stills, and yield after each view."""
    bpy.ops.wm.open_mainfile(filepath=str(path))
    scene: Any = bpy.context.scene
    dataset = read_synthetic(out)
    cameras = [view.camera.transformed(dataset.dataset_to_scene) for view in dataset.views]
    scene.camera = camera_object("Plain", cameras[0], 1.0)
    scene.collection.objects.link(scene.camera)
    scene.render.engine, scene.render.film_transparent = "CYCLES", True
    scene.render.resolution_x, scene.render.resolution_y = cameras[0].width, cameras[0].height
    scene.cycles.samples, scene.cycles.use_denoising = settings.level.samples, False
    for number, camera in enumerate(cameras):
        set_camera_pose(scene.camera, camera)
        scene.render.filepath = str(out / "plain" / f"{number}.png")
        bpy.ops.render.render(write_still=True)
        yield


def seconds_per_view(views: Iterator[None]) -> np.ndarray:
    """Return the mean wall time and the mean CPU time between the yields of `views`."""
    return np.diff([(time.perf_counter(), time.process_time()) for _ in views], axis=0).mean(0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--views", type=int, default=7)
    parser.add_argument("--resolution", default="400")
    parser.add_argument("--samples", type=int, default=8)
    options = parser.parse_args()
    settings = CaptureSettings(
        views=f"{options.views},0,0", resolution=options.resolution, samples=options.samples, device="cpu"
    )
    report = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Blender prints a report of every render
    print("| Scene | Plain loop, s a view | Capture, s a view | Speed-up | In CPU time |", file=report)
    print("|---|---|---|---|---|", file=report)
    for name, mesh_size in SCENES.items():
        with TemporaryDirectory() as folder:
            scene, out = Path(folder, "scene.blend"), Path(folder, "dataset")
            save_scene(scene, *mesh_size)
            captured = seconds_per_view(captured_views(scene, out, settings))
            plain = seconds_per_view(plain_views(scene, out, settings))
        wall, cpu = plain / captured
        print(f"| {name} | {plain[0]:.2f} | {captured[0]:.2f} | {wall:.2f}× | {cpu:.2f}× |", file=report, flush=True)


if __name__ == "__main__":
    main()

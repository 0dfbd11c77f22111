"""The scene's own points of view, as a file of cameras that the backend can render."""

from dataclasses import replace
from pathlib import Path

import bpy
import numpy as np

from ...backend.render.placement import upright_in_scene
from ...datasets.cameras import Array, Camera, focus_point, similarity_from
from ...datasets.dataset import Dataset, View
from ...datasets.errors import UserError
from ...datasets.synthetic import transforms_path
from ...datasets.transforms import read_transforms, write_transforms
from ...datasets.validation import similarity
from ..cameras import camera_of, scene_size
from ..field.objects import field_of_run, scene_to_world
from .placing import offset_of


def scene_camera(scene: bpy.types.Scene, chosen: bpy.types.Object | None) -> Camera:
    """`chosen`, or else the active camera, as it would render now. In world coordinates."""
    placed, render = chosen or scene.camera, scene.render
    if placed is None or placed.type != "CAMERA":
        raise UserError("The scene has no active camera.", "Add one, or choose other views.")
    depsgraph = bpy.context.evaluated_depsgraph_get()
    return camera_of(placed, depsgraph, *scene_size(scene), (render.pixel_aspect_x, render.pixel_aspect_y))


def animated_cameras(scene: bpy.types.Scene, chosen: bpy.types.Object | None) -> list[Camera]:
    """One for every frame of the scene's range. Markers may switch the active camera."""
    frame, subframe, active = scene.frame_current, scene.frame_subframe, scene.camera
    cameras = []
    try:
        for number in range(scene.frame_start, scene.frame_end + 1):
            scene.frame_set(number)
            cameras.append(scene_camera(scene, chosen))
    finally:
        scene.frame_set(frame, subframe=subframe)
        scene.camera = active
    return cameras


def write_viewpoints(path: Path, scene: bpy.types.Scene, run: Path, cameras: list[Camera]) -> Array:
    """`cameras` see the run's field where it stands now. Returns that placement, less the side by side offset."""
    training, dataset_to_scene = read_transforms(transforms_path(run / "cameras", "train"))
    offset = similarity_from(1, np.array(offset_of(scene)))
    if field := field_of_run(scene, run):
        to_world = _evenly_scaled(field)
    else:
        to_world = offset @ upright_in_scene(Dataset({"train": training}, dataset_to_scene))
    to_dataset, target = np.linalg.inv(to_world @ dataset_to_scene), focus_point([view.camera for view in training])
    distance = max(float(np.linalg.norm(view.camera.position - target)) for view in training)
    placed = [_backed_off(camera.transformed(to_dataset), target, distance) for camera in cameras]
    write_transforms(path, [View(camera, path.parent / "view") for camera in placed], dataset_to_scene)
    return np.linalg.inv(offset) @ to_world


def _evenly_scaled(field: bpy.types.Object) -> Array:
    try:
        return similarity(scene_to_world(field))
    except ValueError as error:
        raise UserError(f"{field.name} is mirrored or unevenly scaled.", "Render it with F12 instead.") from error


def _backed_off(camera: Camera, target: Array, distance: float) -> Camera:
    """An orthographic viewport stands in the middle of the subject, and would see only its far half."""
    if not camera.orthographic:
        return camera
    pose = camera.camera_to_world.copy()
    pose[:3, 3] -= camera.forward * max(0.0, distance - float(camera.forward @ (target - camera.position)))
    return replace(camera, camera_to_world=pose)

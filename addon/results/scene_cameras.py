"""Writing a scene's cameras as a transforms file that the backend can render."""

from dataclasses import replace
from pathlib import Path

import bpy
import numpy as np

from ...datasets.cameras import Array, Camera, focus_point, similarity_from
from ...datasets.dataset import Dataset, View
from ...datasets.errors import UserError
from ...datasets.files import read_json
from ...datasets.formats.nerf_synthetic import transforms_path
from ...datasets.formats.transforms_file import read_transforms, write_transforms
from ...datasets.orientation import upright_in_scene
from ...datasets.validation import parse_similarity
from ..cameras import camera_from_object, scene_resolution
from ..field.objects import field_of_run, scene_to_world
from .placing import offset_of


def scene_camera(scene: bpy.types.Scene, chosen: bpy.types.Object | None) -> Camera:
    """Return `chosen`, or else the active camera, as it would render the current frame, in world coordinates."""
    placed, render = chosen or scene.camera, scene.render
    if placed is None or placed.type != "CAMERA":
        raise UserError("The scene has no active camera.", "Add one, or choose other views.")
    depsgraph = bpy.context.evaluated_depsgraph_get()
    return camera_from_object(
        placed, depsgraph, *scene_resolution(scene), (render.pixel_aspect_x, render.pixel_aspect_y)
    )


def animated_cameras(scene: bpy.types.Scene, chosen: bpy.types.Object | None) -> list[Camera]:
    """Return a camera for each frame of the scene's range. Timeline markers may switch the active camera."""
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


def write_cameras_file(path: Path, scene: bpy.types.Scene, run: Path, cameras: list[Camera]) -> Array:
    """Write cameras that are in world coordinates as a transforms file in the coordinates of the run's dataset.

    The cameras see the field where it currently is. Return the matrix [4, 4] from the dataset's scene coordinates to
    that placement, without the Side by Side offset.
    """
    training, dataset_to_scene = read_transforms(transforms_path(run / "cameras", "train"))
    offset = similarity_from(1, np.array(offset_of(scene)))
    if field := field_of_run(scene, run):
        to_world = _similarity_to_world(field)
    else:
        to_world = offset @ upright_in_scene(Dataset({"train": training}, dataset_to_scene, up=_stored_up(run)))
    to_dataset, target = np.linalg.inv(to_world @ dataset_to_scene), focus_point([view.camera for view in training])
    distance = max(float(np.linalg.norm(view.camera.position - target)) for view in training)
    placed = [_move_outside_subject(camera.transformed(to_dataset), target, distance) for camera in cameras]
    write_transforms(path, [View(camera, path.parent / "view") for camera in placed], dataset_to_scene)
    return np.linalg.inv(offset) @ to_world


def _stored_up(run: Path) -> tuple[float, float, float] | None:
    """Return the up direction that the run was trained with. An imported or older run has none."""
    try:
        x, y, z = map(float, read_json(run / "config.json")["scene"]["up"])
    except (KeyError, TypeError, ValueError):
        return None
    return x, y, z


def _similarity_to_world(field: bpy.types.Object) -> Array:
    """Return the field's `scene_to_world`, which must be a similarity transform."""
    try:
        return parse_similarity(scene_to_world(field))
    except ValueError as error:
        raise UserError(f"{field.name} is mirrored or unevenly scaled.", "Render it with F12 instead.") from error


def _move_outside_subject(camera: Camera, target: Array, distance: float) -> Camera:
    """Move an orthographic camera back until it is at least `distance` from `target` along its axis.

    An orthographic viewport's camera lies in the middle of the subject, from where it would see only the far half.
    """
    if not camera.orthographic:
        return camera
    pose = camera.camera_to_world.copy()
    pose[:3, 3] -= camera.forward * max(0.0, distance - float(camera.forward @ (target - camera.position)))
    return replace(camera, camera_to_world=pose)

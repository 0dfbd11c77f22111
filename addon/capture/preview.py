"""The rig overlay: where a capture's cameras would be. This runs in the user's Blender and changes nothing."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix, Vector

from ...backend.config.capture import SCENE_CAMERA_LAYOUTS, CaptureSettings
from ...datasets.cameras import Array, Camera, scale_of
from ...datasets.framing import fit_subject, fit_subject_to_cameras
from ...datasets.rigs import RIG_DISTANCE
from ..cameras import camera_from_object
from ..results.display import HIDDEN_KEY
from ..results.visibility import UNRENDERED_KEY
from .animated import fcurves_of
from .contents import estimate_scene_contents
from .own_cameras import assign_splits, chosen_cameras, image_shape, path_frames, split_sizes
from .subject import exclude_floors, rig_cameras, subject_objects, subject_points

MAX_DRAWN_CAMERAS = 200  # for each split of a rig, or in all for the scene's own cameras
FRUSTUM_DEPTH = RIG_DISTANCE / 20
FRUSTUM_EDGES = [0, 1, 0, 2, 0, 3, 0, 4, 1, 2, 2, 3, 3, 4, 4, 1]  # corner 0 is the camera's position


@dataclass(frozen=True)
class Preview:
    lines: dict[str, Array]  # for each split, the endpoints [2n, 3] of line segments, in scene coordinates
    floors: list[str]  # the names of objects that are left out of the subject as floors
    hidden_in_viewport: list[str]  # the names of subject objects that are hidden in the viewport but still render


def rig_preview(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph, settings: CaptureSettings) -> Preview:
    subject, (width, height, pixel_aspect) = subject_objects(scene, settings), image_shape(scene, settings)
    contents = estimate_scene_contents(depsgraph, subject)
    hidden = [item for item in depsgraph.view_layer.objects if item in subject and _is_hidden_but_renders(item)]
    if contents.points:  # if the whole subject is hidden, no rig is drawn, as it would only be in the way
        contents.points |= {
            item: np.array([item.matrix_world @ Vector(corner) for corner in item.bound_box]) for item in hidden
        }
    floors = exclude_floors(contents, settings)
    # Objects that the add-on itself hid, in order to show a result, need no warning.
    hidden_in_viewport = sorted(item.name for item in hidden if item.get(HIDDEN_KEY) is None)
    points = subject_points(contents)
    if settings.layout not in SCENE_CAMERA_LAYOUTS:
        to_scene = fit_subject(points, width, height)
        lines = _rig_lines(settings, width, height)
        return Preview(
            {split: ends * scale_of(to_scene) + to_scene[:3, 3] for split, ends in lines.items()},
            floors,
            hidden_in_viewport,
        )
    items = chosen_cameras(scene, settings)[:MAX_DRAWN_CAMERAS]
    cameras = [camera_from_object(item, depsgraph, width, height, pixel_aspect) for item in items]
    if settings.layout == "path":
        frames = path_frames(scene, settings)
        cameras = _keyframed_cameras(items[0], cameras[0], frames[:: len(frames) // MAX_DRAWN_CAMERAS + 1])
    depth = FRUSTUM_DEPTH * scale_of(fit_subject_to_cameras(points, cameras))
    lines = {split: _frustum_lines(group, depth) for split, group in assign_splits(cameras, settings.counts).items()}
    return Preview(lines, floors, hidden_in_viewport)


def planned_counts(scene: bpy.types.Scene, settings: CaptureSettings) -> dict[str, int]:
    """Return the expected number of views in each split, without evaluating any camera."""
    if settings.layout not in SCENE_CAMERA_LAYOUTS:
        return settings.counts
    available = path_frames(scene, settings) if settings.layout == "path" else chosen_cameras(scene, settings)
    return split_sizes(len(available), len(available), settings.counts)


def _is_hidden_but_renders(item: bpy.types.Object) -> bool:
    disabled = item.hide_render and not item.get(UNRENDERED_KEY)
    unrendered = disabled or all(collection.hide_render for collection in item.users_collection)
    return item.type == "MESH" and not unrendered and not item.visible_get()


@lru_cache(maxsize=1)
def _rig_lines(settings: CaptureSettings, width: int, height: int) -> dict[str, Array]:
    views = ",".join(str(min(count, MAX_DRAWN_CAMERAS)) for count in settings.counts.values())
    cameras = rig_cameras(replace(settings, views=views), width, height)
    return {split: _frustum_lines(group, FRUSTUM_DEPTH) for split, group in cameras.items()}


def _keyframed_cameras(item: Any, camera: Camera, frames: Array) -> list[Camera]:
    """Sample the camera's path from its own keyframes.

    A camera with constraints gives only its current pose, because evaluating them would mean playing the animation.
    """
    if item.constraints or not item.animation_data:
        return [camera]
    rotation_path = "rotation_quaternion" if item.rotation_mode == "QUATERNION" else "rotation_euler"
    channels = {name: getattr(item, name).copy() for name in ("location", rotation_path)}
    curves = [curve for curve in fcurves_of(item.animation_data) if curve.data_path in channels and not curve.driver]
    to_world, cameras = item.matrix_world @ item.matrix_basis.inverted_safe(), []
    for frame in frames:
        for curve in curves:
            channels[curve.data_path][curve.array_index] = curve.evaluate(frame)
        pose = to_world @ Matrix.LocRotScale(channels["location"], channels[rotation_path], None)
        location, rotation, _ = pose.decompose()
        cameras.append(replace(camera, camera_to_world=np.array(Matrix.LocRotScale(location, rotation, None))))
    return cameras


def _frustum_lines(cameras: list[Camera], depth: float) -> Array:
    corners = np.array([[camera.position, *camera.corners(depth)] for camera in cameras])
    return corners[:, FRUSTUM_EDGES].reshape(-1, 3)

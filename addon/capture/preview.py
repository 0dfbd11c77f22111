"""Where a capture's cameras would stand, worked out in the user's Blender without changing anything there."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix, Vector

from ...backend.config.capture import OWN_CAMERAS, CaptureSettings
from ...datasets.cameras import Array, Camera, scale_of
from ...datasets.framing import framing, framing_for
from ...datasets.rigs import DISTANCE
from ..cameras import camera_of
from ..results.showing import HIDDEN
from .animated import curves_of
from .own_cameras import chosen_cameras, deal, image_shape, path_frames, split_sizes
from .staging import rig_cameras
from .subject import set_floors_aside, subject_objects, subject_points
from .survey import survey_viewport

MOST_DRAWN = 200  # of a split, or of the scene's own cameras
PYRAMID_DEPTH = DISTANCE / 20
PYRAMID_EDGES = [0, 1, 0, 2, 0, 3, 0, 4, 1, 2, 2, 3, 3, 4, 4, 1]  # corner 0 is the camera's position


@dataclass(frozen=True)
class Preview:
    lines: dict[str, Array]  # for each split, the ends of line segments [2n, 3] in the scene
    floors: list[str]
    unseen: list[str]  # parts of the subject that are hidden in the viewport, and will render all the same


def preview_of(scene: bpy.types.Scene, depsgraph: bpy.types.Depsgraph, settings: CaptureSettings) -> Preview:
    subject, (width, height, pixel_aspect) = subject_objects(scene, settings), image_shape(scene, settings)
    survey = survey_viewport(depsgraph, subject)
    hidden = [item for item in depsgraph.view_layer.objects if item in subject and _renders_unseen(item)]
    if survey.points:  # with nothing of the subject in view, its rig would only be in the way
        survey.points |= {item: np.array([item.matrix_world @ Vector(at) for at in item.bound_box]) for item in hidden}
    floors = set_floors_aside(survey, settings)
    unseen = sorted(item.name for item in hidden if item.get(HIDDEN) is None)  # the results' switch needs no reminder
    points = subject_points(survey)
    if settings.layout not in OWN_CAMERAS:
        to_scene = framing(points, width, height)
        lines = _rig_lines(settings, width, height)
        return Preview(
            {split: ends * scale_of(to_scene) + to_scene[:3, 3] for split, ends in lines.items()}, floors, unseen
        )
    items = chosen_cameras(scene, settings)[:MOST_DRAWN]
    views = [camera_of(item, depsgraph, width, height, pixel_aspect) for item in items]
    if settings.layout == "path":
        frames = path_frames(scene, settings)
        views = _keyed_views(items[0], views[0], frames[:: len(frames) // MOST_DRAWN + 1])
    depth = PYRAMID_DEPTH * scale_of(framing_for(points, views))
    return Preview(
        {split: _pyramids(some, depth) for split, some in deal(views, settings.counts).items()}, floors, unseen
    )


def planned_counts(scene: bpy.types.Scene, settings: CaptureSettings) -> dict[str, int]:
    if settings.layout not in OWN_CAMERAS:
        return settings.counts
    available = path_frames(scene, settings) if settings.layout == "path" else chosen_cameras(scene, settings)
    return split_sizes(len(available), len(available), settings.counts)


def _renders_unseen(item: bpy.types.Object) -> bool:
    unrendered = item.hide_render or all(collection.hide_render for collection in item.users_collection)
    return item.type == "MESH" and not unrendered and not item.visible_get()


@lru_cache(maxsize=1)
def _rig_lines(settings: CaptureSettings, width: int, height: int) -> dict[str, Array]:
    views = ",".join(str(min(count, MOST_DRAWN)) for count in settings.counts.values())
    cameras = rig_cameras(replace(settings, views=views), width, height)
    return {split: _pyramids(some, PYRAMID_DEPTH) for split, some in cameras.items()}


def _keyed_views(item: Any, view: Camera, frames: Array) -> list[Camera]:
    """From the camera's own keyframes. What constraints would do is known only by playing the animation."""
    if item.constraints or not item.animation_data:
        return [view]
    turn = "rotation_quaternion" if item.rotation_mode == "QUATERNION" else "rotation_euler"
    channels = {name: getattr(item, name).copy() for name in ("location", turn)}
    curves = [curve for curve in curves_of(item.animation_data) if curve.data_path in channels and not curve.driver]
    to_world, views = item.matrix_world @ item.matrix_basis.inverted_safe(), []
    for frame in frames:
        for curve in curves:
            channels[curve.data_path][curve.array_index] = curve.evaluate(frame)
        location, rotation, _ = (to_world @ Matrix.LocRotScale(channels["location"], channels[turn], None)).decompose()
        views.append(replace(view, camera_to_world=np.array(Matrix.LocRotScale(location, rotation, None))))
    return views


def _pyramids(cameras: list[Camera], depth: float) -> Array:
    corners = np.array([[camera.position, *camera.corners(depth)] for camera in cameras])
    return corners[:, PYRAMID_EDGES].reshape(-1, 3)

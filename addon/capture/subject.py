"""Choosing the objects that make up the subject of a capture, and placing a rig around it."""

import bpy
import numpy as np

from ...backend.config.capture import SCENE_CAMERA_LAYOUTS, CaptureSettings
from ...datasets.cameras import Array, Camera
from ...datasets.errors import UserError
from ...datasets.rigs import build_rig
from ..results.placing import is_result
from .contents import SceneContents

MAX_FLOOR_THICKNESS = 0.03  # as a fraction of the floor's width
MIN_FLOOR_WIDTH = 3.0  # as a multiple of the size of the objects that are not flat


def subject_objects(scene: bpy.types.Scene, settings: CaptureSettings) -> set[bpy.types.Object]:
    """Return the objects that `settings` choose. A subject's name means an object or, failing that, a collection."""
    collections = {collection.name: collection for collection in scene.collection.children_recursive}
    named = {scene.objects[name] for name in settings.subject if name in scene.objects}
    if settings.selection:
        named |= set(bpy.context.view_layer.objects.selected)
    chosen = _with_children(scene, named) if settings.has_chosen_subject else set(scene.objects)
    for name in [*(name for name in settings.subject if name not in scene.objects), *settings.collection]:
        if name not in collections:
            kind = "collection" if name in settings.collection else "object or collection"
            raise UserError(f"The scene has no {kind} named {name!r}.", "Check the subject's name.")
        chosen |= set(collections[name].all_objects)
    # Shadow catchers and holdouts show no surface of their own, and the add-on's results are never captured.
    return {
        item
        for item in chosen
        if item.visible_camera and not (item.is_shadow_catcher or item.is_holdout or is_result(item))
    }


def exclude_floors(contents: SceneContents, settings: CaptureSettings) -> list[str]:
    """Move floors from the subject to the surroundings in `contents`, and return their names.

    A floor is a wide, flat object under the rest. Framing it would leave the rest only a few pixels, and it would block
    the views from below. Nothing is moved if a subject is named or the scene's own cameras are used.
    """
    if settings.has_chosen_subject or settings.layout in SCENE_CAMERA_LAYOUTS:
        return []
    boxes = {owner: contents.box([owner]) for owner in contents.points}
    widths = {owner: (high - low)[:2].min() for owner, (low, high) in boxes.items()}
    flat = {owner for owner, box in boxes.items() if np.ptp(box[:, 2]) <= MAX_FLOOR_THICKNESS * widths[owner]}
    if flat == set(boxes):
        return []
    rest = np.concatenate([box for owner, box in boxes.items() if owner not in flat])
    size, middle = np.ptp(rest, axis=0).max(), (rest.min(0) + rest.max(0)) / 2
    floors = {
        owner for owner in flat if widths[owner] >= MIN_FLOOR_WIDTH * size and boxes[owner][1, 2] <= middle[2] + 1e-4
    }
    contents.move_to_surroundings(floors)
    return sorted(owner.name for owner in floors)


def subject_points(contents: SceneContents) -> Array:
    """Return all points [n, 3] of the subject in scene coordinates. Refuse an empty subject."""
    points = np.concatenate([np.empty((0, 3)), *contents.points.values()])
    if len(points) == 0 or not np.ptp(points, axis=0).any():
        raise UserError(
            "The subject is empty: it has no surface that renders.", "Choose another, or enable it for renders."
        )
    return points


def rig_cameras(settings: CaptureSettings, width: int, height: int) -> dict[str, list[Camera]]:
    shape = settings.spacing, settings.elevation, settings.azimuth
    return build_rig(settings.layout, settings.counts, width, height, settings.seed, *shape)


def _with_children(scene: bpy.types.Scene, parents: set[bpy.types.Object]) -> set[bpy.types.Object]:
    """Return `parents` and their descendants. `children_recursive` would search the whole file for each parent."""

    def descends(item: bpy.types.Object | None) -> bool:
        while item is not None and item not in parents:
            item = item.parent
        return item is not None

    return set(filter(descends, scene.objects))

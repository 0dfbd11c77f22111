"""What is captured: finding the subject, and framing it."""

import bpy
import numpy as np

from ...backend.config.capture import OWN_CAMERAS, CaptureSettings
from ...datasets.cameras import Array
from ...datasets.errors import UserError
from ..results.placing import is_result
from .survey import Survey

FLOOR_THICKNESS = 0.03  # of its width, at most
FLOOR_WIDTH = 3.0  # times the size of what stands on it, at least


def subject_objects(scene: bpy.types.Scene, settings: CaptureSettings) -> set[bpy.types.Object]:
    """A collection may be named as a subject too, unless an object has its name."""
    collections = {collection.name: collection for collection in scene.collection.children_recursive}
    named = {scene.objects[name] for name in settings.subject if name in scene.objects}
    if settings.selection:
        named |= set(bpy.context.view_layer.objects.selected)
    chosen = _with_children(scene, named) if settings.names_subject else set(scene.objects)
    for name in [*(name for name in settings.subject if name not in scene.objects), *settings.collection]:
        if name not in collections:
            kind = "collection" if name in settings.collection else "object or collection"
            raise UserError(f"The scene has no {kind} named {name!r}. Check the subject's name.")
        chosen |= set(collections[name].all_objects)
    # These put no surface of their own in the picture.
    return {
        item
        for item in chosen
        if item.visible_camera and not (item.is_shadow_catcher or item.is_holdout or is_result(item))
    }


def set_floors_aside(survey: Survey, settings: CaptureSettings) -> list[str]:
    """Unless it was asked for, a wide flat thing under the rest is no part of the subject. Returns such things' names.

    Framed with the rest, it would leave them a few pixels, and hide them from below.
    """
    if settings.names_subject or settings.layout in OWN_CAMERAS:
        return []
    boxes = {owner: np.array([points.min(0), points.max(0)]) for owner, points in survey.points.items()}
    widths = {owner: (high - low)[:2].min() for owner, (low, high) in boxes.items()}
    flat = {owner for owner, box in boxes.items() if np.ptp(box[:, 2]) <= FLOOR_THICKNESS * widths[owner]}
    if flat == set(boxes):
        return []
    rest = np.concatenate([box for owner, box in boxes.items() if owner not in flat])
    size, middle = np.ptp(rest, axis=0).max(), (rest.min(0) + rest.max(0)) / 2
    floors = {owner for owner in flat if widths[owner] >= FLOOR_WIDTH * size and boxes[owner][1, 2] <= middle[2] + 1e-4}
    for owner in floors:
        del survey.points[owner]
    survey.bystanders |= floors
    return sorted(owner.name for owner in floors)


def subject_points(survey: Survey) -> Array:
    points = np.concatenate([np.empty((0, 3)), *survey.points.values()])
    if len(points) == 0 or not np.ptp(points, axis=0).any():
        raise UserError(
            "The subject is empty: it has no surface that renders. Choose another, or enable it for renders."
        )
    return points


def _with_children(scene: bpy.types.Scene, parents: set[bpy.types.Object]) -> set[bpy.types.Object]:
    """`children_recursive` would search the whole file once for each parent."""

    def descends(item: bpy.types.Object | None) -> bool:
        while item is not None and item not in parents:
            item = item.parent
        return item is not None

    return set(filter(descends, scene.objects))

"""What is captured: finding it, measuring it as it will render, and hiding the rest from the camera."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import bpy
import numpy as np

from ...datasets.cameras import Array
from ...datasets.errors import UserError

# Curves, text and metaballs are absent because they reach the renderer as mesh instances.
BOXED_TYPES = {"CURVES", "POINTCLOUD", "VOLUME"}
# Beyond this many vertices, the copies of one mesh are measured by their boxes.
EXACT_POINTS = 2_000_000


@dataclass
class Survey:
    """The scene as the renderer receives it."""

    points: list[Array] = field(default_factory=list)  # each [n, 3], scene; together they bound the subject
    bystanders: set[bpy.types.Object] = field(default_factory=set)  # rendered, but no part of the subject
    materials: set[bpy.types.Material] = field(default_factory=set)
    has_lamps: bool = False


def named_objects(scene: bpy.types.Scene, names: Sequence[str]) -> set[bpy.types.Object]:
    """No names means the whole scene. An object wins over a collection of the same name."""
    chosen = set() if names else set(scene.objects)
    collections = {collection.name: collection for collection in scene.collection.children_recursive}
    for name in names:
        if name in scene.objects:
            chosen |= {scene.objects[name], *scene.objects[name].children_recursive}
        elif name in collections:
            chosen |= set(collections[name].all_objects)
        else:
            raise UserError(f"The scene has no object or collection named {name!r}. Check the subject's name.")
    # These put no surface of their own in the picture.
    return {item for item in chosen if item.visible_camera and not item.is_shadow_catcher and not item.is_holdout}


def survey_scene(scene: bpy.types.Scene, subject: set[bpy.types.Object]) -> Survey:
    """The scene needs a camera. Only a render engine is shown the render's visibility, modifiers and instances."""
    surveys = []

    class Surveyor(bpy.types.RenderEngine):
        bl_idname = "NERFSMITH_SURVEYOR"
        bl_label = "nerfsmith surveyor"

        def render(self, depsgraph: bpy.types.Depsgraph) -> None:  # type: ignore[override]
            surveys.append(_survey(depsgraph, subject))

    engine = scene.render.engine
    bpy.utils.register_class(Surveyor)
    scene.render.engine = Surveyor.bl_idname  # type: ignore[assignment]
    bpy.ops.render.render()
    scene.render.engine = engine
    bpy.utils.unregister_class(Surveyor)
    return surveys[0]


def hide_from_camera(scene: bpy.types.Scene, bystanders: set[bpy.types.Object]) -> None:
    """They still cast light and shadow. Clearing `visible_camera` would also hide the subject's instances of them."""
    collection = bpy.data.collections.new("Bystanders")
    scene.collection.children.link(collection)
    for bystander in bystanders:
        collection.objects.link(bystander)
        bystander.is_holdout = bystander.is_shadow_catcher = False
    bpy.context.view_layer.layer_collection.children[collection.name].indirect_only = True


def _survey(depsgraph: bpy.types.Depsgraph, subject: set[bpy.types.Object]) -> Survey:
    survey = Survey()
    shapes: dict[int, Array] = {}
    placements: dict[int, list[Array]] = defaultdict(list)
    for instance in depsgraph.object_instances:
        shown: Any = instance.object
        owner: Any = (instance.parent if instance.is_instance else shown).original
        survey.has_lamps |= shown.type == "LIGHT"
        survey.materials |= {slot.material.original for slot in shown.material_slots if slot.material}
        if owner not in subject or shown.type == "LIGHT":
            if owner not in subject or not instance.is_instance:
                survey.bystanders.add(owner)
        elif instance.show_self and shown.visible_camera and shown.data is not None:
            key = shown.data.as_pointer()
            if key not in shapes:
                shapes[key] = _local_points(shown)
            placements[key].append(np.array(instance.matrix_world))
    survey.points = [_placed(shapes[key], np.array(placements[key])) for key in shapes if len(shapes[key])]
    return survey


def _local_points(shown: bpy.types.Object) -> Array:
    if shown.type in BOXED_TYPES:
        return np.array(shown.bound_box)
    if not isinstance(shown.data, bpy.types.Mesh):
        return np.empty((0, 3))
    positions = np.empty((len(shown.data.vertices), 3), np.float32)
    shown.data.vertices.foreach_get("co", positions.ravel())
    corners = np.empty(len(shown.data.loops), np.int32)
    shown.data.loops.foreach_get("vertex_index", corners)
    on_a_face = np.bincount(corners, minlength=len(positions)) > 0  # loose vertices do not render
    return positions[on_a_face].astype(np.float64)


def _placed(points: Array, matrices: Array) -> Array:
    if len(matrices) > 1 and len(matrices) * len(points) > EXACT_POINTS:
        points = np.stack(np.meshgrid(*zip(points.min(0), points.max(0), strict=True)), -1).reshape(8, 3)
    return (points @ matrices[:, :3, :3].transpose(0, 2, 1) + matrices[:, None, :3, 3]).reshape(-1, 3)

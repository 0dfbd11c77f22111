"""Measuring a scene as the renderer receives it: after modifiers and instancing."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import bpy
import numpy as np

from ...datasets.cameras import Array

# Curves, text and metaballs are absent because they reach the renderer as mesh instances.
BOXED_TYPES = {"CURVES", "POINTCLOUD", "VOLUME"}
STROKE_TYPES = {"GPENCIL", "GREASEPENCIL"}
EXACT_POINTS = 2_000_000  # beyond this many vertices, the copies of one mesh are measured by their boxes
ROUGH_POINTS, ROUGH_OBJECTS = 8_000, 100  # what a redraw has time for
HAIRS = 500  # measured in each particle system


@dataclass
class Survey:
    """Instances count as part of the object that makes them."""

    points: dict[bpy.types.Object, Array] = field(default_factory=dict)  # [n, 3], scene, for each part of the subject
    bystanders: set[bpy.types.Object] = field(default_factory=set)  # rendered, but no part of the subject
    instanced: set[bpy.types.Object] = field(default_factory=set)  # the objects that the subject shows copies of
    materials: set[bpy.types.Material] = field(default_factory=set)
    lamps: set[bpy.types.Light] = field(default_factory=set)
    only_meshes: bool = True  # hair, strokes and the like reach beyond their points


def survey_render(scene: bpy.types.Scene, subject: set[bpy.types.Object]) -> Survey:
    """The scene needs a camera. Only a render engine is shown the render's visibility, modifiers and instances."""
    surveys = []

    class Surveyor(bpy.types.RenderEngine):
        bl_idname = "NERFSMITH_SURVEYOR"
        bl_label = "nerfsmith surveyor"

        def render(self, depsgraph: bpy.types.Depsgraph) -> None:  # type: ignore[override]
            surveys.append(_survey(depsgraph.object_instances, subject))

    engine, freestyle = scene.render.engine, scene.render.use_freestyle
    scene.render.use_freestyle = False  # it crashes Blender under an engine that draws nothing
    bpy.utils.register_class(Surveyor)
    scene.render.engine = Surveyor.bl_idname  # type: ignore[assignment]
    bpy.ops.render.render()
    scene.render.engine, scene.render.use_freestyle = engine, freestyle
    bpy.utils.unregister_class(Surveyor)
    return surveys[0]


def survey_viewport(depsgraph: bpy.types.Depsgraph, subject: set[bpy.types.Object]) -> Survey:
    """A quick guess at `survey_render` that changes nothing."""
    rendered = {item for item in subject if not item.hide_render}
    step = len(rendered) // ROUGH_OBJECTS + 1
    ours = (each for each in islice(depsgraph.object_instances, 50 * ROUGH_OBJECTS) if _owner_of(each) in rendered)
    sample = islice(ours, 0, 2 * ROUGH_OBJECTS * step, step)
    return _survey(sample, rendered, rough=ROUGH_POINTS * step // max(len(rendered), 1))


def _owner_of(instance: Any) -> bpy.types.Object:
    return (instance.parent if instance.is_instance else instance.object).original


def _survey(instances: Iterable[Any], subject: set[bpy.types.Object], rough: int = 0) -> Survey:
    """If `rough` is given, it takes only about that many points of each object."""
    survey = Survey()
    shapes: dict[int, Array] = {}
    placements: dict[tuple[bpy.types.Object, int], list[Array]] = defaultdict(list)
    for instance in instances:
        shown, owner = instance.object, _owner_of(instance)
        survey.materials |= {slot.material.original for slot in shown.material_slots if slot.material}
        if shown.type == "LIGHT":
            survey.lamps.add(shown.original.data)
        if owner not in subject or shown.type == "LIGHT":
            if owner not in subject or not instance.is_instance:
                survey.bystanders.add(owner)
        elif shown.visible_camera and shown.data is not None:
            hairs = [system for system in shown.particle_systems if instance.show_particles and _is_hair(system)]
            survey.only_meshes &= not hairs and shown.type not in BOXED_TYPES | STROKE_TYPES
            if not (instance.show_self or hairs):
                continue
            if instance.is_instance:
                survey.instanced.add(shown.original)
            key = (shown.original if hairs else shown.data).as_pointer()
            if key not in shapes:
                shapes[key] = np.concatenate([_local_points(shown, rough), *map(_hair_points, hairs)])
            placements[owner, key].append(np.array(instance.matrix_world))
    parts = defaultdict(list)
    for (owner, key), matrices in placements.items():
        points = _placed(shapes[key], np.array(matrices), rough or EXACT_POINTS)
        if len(points := points[np.isfinite(points).all(1)]):
            parts[owner].append(points)
    survey.points = {owner: np.concatenate(points) for owner, points in parts.items()}
    return survey


def _is_hair(system: Any) -> bool:
    return system.settings.type == "HAIR" and system.settings.render_type == "PATH"


def _hair_points(system: Any) -> Array:
    hairs = (system.particles[number] for number in range(0, len(system.particles), len(system.particles) // HAIRS + 1))
    return np.array([key.co for hair in hairs for key in hair.hair_keys]).reshape(-1, 3)


def _local_points(shown: Any, rough: int) -> Array:
    mesh = shown.data
    if shown.type in BOXED_TYPES or (rough and shown.type == "MESH" and mesh.is_editmode and not mesh.polygons):
        return np.array(shown.bound_box)
    if not isinstance(mesh, bpy.types.Mesh) or not mesh.polygons:
        return np.empty((0, 3))
    positions = np.empty((len(mesh.vertices), 3), np.float32)
    if mesh.is_editmode:  # then its attributes are those of the mesh being edited, not of this result
        mesh.vertices.foreach_get("co", positions.ravel())
    else:
        mesh.attributes["position"].data.foreach_get("vector", positions.ravel())
    if rough:
        return positions[:: len(positions) // rough + 1].astype(np.float64)
    corners = np.empty(len(mesh.loops), np.int32)
    mesh.loops.foreach_get("vertex_index", corners)
    on_a_face = np.bincount(corners, minlength=len(positions)) > 0  # loose vertices do not render
    return positions[on_a_face].astype(np.float64)


def _placed(points: Array, matrices: Array, most: int) -> Array:
    if len(matrices) > 1 and len(matrices) * len(points) > most:
        points = np.stack(np.meshgrid(*zip(points.min(0), points.max(0), strict=True)), -1).reshape(8, 3)
    return (points @ matrices[:, :3, :3].transpose(0, 2, 1) + matrices[:, None, :3, 3]).reshape(-1, 3)

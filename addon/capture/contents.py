"""What a scene contains as the renderer receives it, after modifiers and instancing."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import bpy
import numpy as np

from ...datasets.cameras import Array

# These types are measured by their bounding boxes. Curves, text and metaballs reach the renderer as mesh instances.
BOUNDING_BOX_TYPES = {"CURVES", "POINTCLOUD", "VOLUME"}
STROKE_TYPES = {"GPENCIL", "GREASEPENCIL"}
MAX_INSTANCED_POINTS = 2_000_000  # above this total, the instances of a mesh are measured by their bounding boxes
ESTIMATE_POINTS, ESTIMATE_OBJECTS = 8_000, 100  # these limits keep the estimate fast enough for a redraw
MAX_HAIRS = 500  # the number of hairs that are measured in each particle system


@dataclass
class SceneContents:
    """The geometry, materials and lights of an evaluated scene. An instance counts as part of its instancer."""

    # The points [n, 3] of each object of the subject, in scene coordinates.
    points: dict[bpy.types.Object, Array] = field(default_factory=dict)
    surroundings: set[bpy.types.Object] = field(default_factory=set)  # rendered objects outside the subject
    instanced: set[bpy.types.Object] = field(default_factory=set)  # objects that the subject holds instances of
    materials: set[bpy.types.Material] = field(default_factory=set)
    lights: set[bpy.types.Light] = field(default_factory=set)
    only_meshes: bool = True  # False if the subject has hair, strokes or the like, which extend beyond their points
    _boxes: dict[bpy.types.Object, Array] = field(default_factory=dict)  # a cache for `box`

    def box(self, objects: Iterable[bpy.types.Object] | None = None) -> Array:
        """Return the bounding box [2, 3] of some of the subject's objects, or by default of all of them."""
        chosen = list(self.points if objects is None else objects)
        self._boxes |= {item: bounding_box(self.points[item]) for item in chosen if item not in self._boxes}
        return bounding_box(np.concatenate([self._boxes[item] for item in chosen]))

    def move_to_surroundings(self, objects: set[bpy.types.Object]) -> None:
        for item in objects:
            del self.points[item]
        self.surroundings |= objects


def bounding_box(points: Array) -> Array:
    return np.array([points.min(0), points.max(0)])


def evaluate_scene_contents(scene: bpy.types.Scene, subject: set[bpy.types.Object]) -> SceneContents:
    """Collect the contents of the scene as it renders. The scene must have a camera.

    Blender gives the render depsgraph, with render visibility, modifiers and instances, only to a render engine. So
    this registers a temporary engine that draws nothing.
    """
    results = []

    class ContentsEngine(bpy.types.RenderEngine):
        bl_idname = "NERFSMITH_CONTENTS"
        bl_label = "nerfsmith scene contents"

        def render(self, depsgraph: bpy.types.Depsgraph) -> None:  # type: ignore[override]
            results.append(_collect_contents(depsgraph.object_instances, subject))

    engine, freestyle = scene.render.engine, scene.render.use_freestyle
    scene.render.use_freestyle = False  # Freestyle crashes Blender under an engine that draws nothing
    bpy.utils.register_class(ContentsEngine)
    scene.render.engine = ContentsEngine.bl_idname  # type: ignore[assignment]
    bpy.ops.render.render()
    scene.render.engine, scene.render.use_freestyle = engine, freestyle
    bpy.utils.unregister_class(ContentsEngine)
    return results[0]


def estimate_scene_contents(depsgraph: bpy.types.Depsgraph, subject: set[bpy.types.Object]) -> SceneContents:
    """Approximate `evaluate_scene_contents` quickly from a sample of the viewport's subject, changing nothing."""
    rendered = {item for item in subject if not item.hide_render}
    step = len(rendered) // ESTIMATE_OBJECTS + 1
    of_subject = (
        each for each in islice(depsgraph.object_instances, 50 * ESTIMATE_OBJECTS) if _owner_of(each) in rendered
    )
    sample = islice(of_subject, 0, 2 * ESTIMATE_OBJECTS * step, step)
    return _collect_contents(sample, rendered, point_budget=ESTIMATE_POINTS * step // max(len(rendered), 1))


def _owner_of(instance: Any) -> bpy.types.Object:
    return (instance.parent if instance.is_instance else instance.object).original


def _collect_contents(instances: Iterable[Any], subject: set[bpy.types.Object], point_budget: int = 0) -> SceneContents:
    """Collect the contents of depsgraph instances. A non-zero `point_budget` roughly limits each object's points."""
    contents = SceneContents()
    shapes: dict[int, Array] = {}
    placements: dict[tuple[bpy.types.Object, int], list[Array]] = defaultdict(list)
    for instance in instances:
        evaluated, owner = instance.object, _owner_of(instance)
        contents.materials |= {slot.material.original for slot in evaluated.material_slots if slot.material}
        if evaluated.type == "LIGHT":
            contents.lights.add(evaluated.original.data)
        if owner not in subject or evaluated.type == "LIGHT":
            if owner not in subject or not instance.is_instance:
                contents.surroundings.add(owner)
        elif evaluated.visible_camera and evaluated.data is not None:
            hairs = [system for system in evaluated.particle_systems if instance.show_particles and _is_hair(system)]
            contents.only_meshes &= not hairs and evaluated.type not in BOUNDING_BOX_TYPES | STROKE_TYPES
            if not (instance.show_self or hairs):
                continue
            if instance.is_instance:
                contents.instanced.add(evaluated.original)
            key = (evaluated.original if hairs else evaluated.data).as_pointer()
            if key not in shapes:
                shapes[key] = np.concatenate([_local_points(evaluated, point_budget), *map(_hair_points, hairs)])
            placements[owner, key].append(np.array(instance.matrix_world))
    parts = defaultdict(list)
    for (owner, key), matrices in placements.items():
        points = _world_points(shapes[key], np.array(matrices), point_budget or MAX_INSTANCED_POINTS)
        if len(points := points[np.isfinite(points).all(1)]):
            parts[owner].append(points)
    contents.points = {owner: np.concatenate(points) for owner, points in parts.items()}
    return contents


def _is_hair(system: Any) -> bool:
    return system.settings.type == "HAIR" and system.settings.render_type == "PATH"


def _hair_points(system: Any) -> Array:
    hairs = (
        system.particles[number] for number in range(0, len(system.particles), len(system.particles) // MAX_HAIRS + 1)
    )
    return np.array([key.co for hair in hairs for key in hair.hair_keys]).reshape(-1, 3)


def _local_points(evaluated: Any, point_budget: int) -> Array:
    """Return points [n, 3] that bound an object in its own coordinates: its vertices, or its bounding box."""
    mesh = evaluated.data
    if evaluated.type in BOUNDING_BOX_TYPES or (
        point_budget and evaluated.type == "MESH" and mesh.is_editmode and not mesh.polygons
    ):
        return np.array(evaluated.bound_box)
    if not isinstance(mesh, bpy.types.Mesh) or not mesh.polygons:
        return np.empty((0, 3))
    positions = np.empty((len(mesh.vertices), 3), np.float32)
    if mesh.is_editmode:  # in edit mode, `attributes` describes the mesh being edited, not the evaluated one
        mesh.vertices.foreach_get("co", positions.ravel())
    else:
        mesh.attributes["position"].data.foreach_get("vector", positions.ravel())
    if point_budget:
        return positions[:: len(positions) // point_budget + 1].astype(np.float64)
    corners = np.empty(len(mesh.loops), np.int32)
    mesh.loops.foreach_get("vertex_index", corners)
    on_a_face = np.bincount(corners, minlength=len(positions)) > 0  # loose vertices do not render
    return positions[on_a_face].astype(np.float64)


def _world_points(points: Array, matrices: Array, max_points: int) -> Array:
    """Transform `points` by each of `matrices`. Too many copies are reduced to the corners of their bounding boxes."""
    if len(matrices) > 1 and len(matrices) * len(points) > max_points:
        points = np.stack(np.meshgrid(*zip(points.min(0), points.max(0), strict=True)), -1).reshape(8, 3)
    return (points @ matrices[:, :3, :3].transpose(0, 2, 1) + matrices[:, None, :3, 3]).reshape(-1, 3)

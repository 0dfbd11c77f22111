"""Moving a distant subject to the origin, because Blender works in single precision.

At map coordinates, its positions are half a metre apart. Both functions here return the point of the original scene
that is now at the origin.
"""

import re
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...datasets.cameras import Array
from ...datasets.errors import UserError
from ...datasets.files import explain_write_errors
from ...datasets.formats.ply import read_ply
from .contents import SceneContents, bounding_box, evaluate_scene_contents
from .loading import import_model
from .nodes import add_node, feed
from .shading import rendered_nodes

MAX_ROUNDING = 1e-4  # as a fraction of the subject's size, which makes it under a tenth of a pixel at 800 pixels
VERTEX_LINE = re.compile(rb"(\s*(?:v|vertex))\s+(\S+)\s+(\S+)\s+(\S+)")  # in OBJ and in text STL


def recentre_model(scene: bpy.types.Scene, path: Path) -> Array:
    """Read a distant model's vertices again, and centre them before they are rounded to single precision."""
    suffix, items = path.suffix.lower(), [item for item in scene.objects if item.type == "MESH"]
    if suffix not in (".obj", ".ply", ".stl") or not items:
        return np.zeros(3)
    box = bounding_box(np.concatenate([np.array(item.bound_box) for item in items]))
    if not _is_distant(box):
        return np.zeros(3)
    # These importers leave the vertices in the file's axes, and turn every object alike, by right angles.
    centre, rotation = box.mean(0), np.array(items[0].matrix_world)[:3, :3].round()
    moved = _reread_ply(path, items[0].data, centre) if suffix == ".ply" else _reimport_text(path, scene, centre)
    return rotation @ centre if moved else np.zeros(3)


def recentre_scene(
    scene: bpy.types.Scene, contents: SceneContents, subject: set[bpy.types.Object]
) -> tuple[SceneContents, Array]:
    """Move the whole scene if the subject is distant. Return its contents as they then are, and the new origin."""
    if not contents.points or not _is_distant(box := contents.box()):
        return contents, np.zeros(3)
    origin = box.mean(0).astype(np.float32).astype(np.float64)
    _move_objects(scene, -origin)
    for node in set(rendered_nodes(scene, contents)):
        if node.type == "NEW_GEOMETRY":  # textures that use world positions must not slide
            for target in [link.to_socket for link in node.outputs["Position"].links]:
                feed(target, add_node(node.id_data, "VectorMath", node.outputs["Position"], origin, operation="ADD"))
    moved = evaluate_scene_contents(scene, subject)
    tolerance = 8 * _rounding(box)
    for item in contents.points:
        if item not in moved.points or np.abs(moved.box([item]) + origin - contents.box([item])).max() > tolerance:
            raise UserError(
                f"{item.name!r} is too far from the origin for Blender to render it accurately, and a simulation, "
                "constraint or modifier holds it there.",
                "Move the scene to the origin, or apply what holds it.",
            )
    return moved, origin


def _rounding(box: Array) -> float:
    return float(np.spacing(np.float32(np.abs(box).max())))


def _is_distant(box: Array) -> bool:
    return _rounding(box) > MAX_ROUNDING * float(np.ptp(box, axis=0).max())


def _move_objects(scene: Any, shift: Array) -> None:
    """Parent the scene's objects to an empty at `shift`, which leaves their keyframes and drivers working."""
    anchor = bpy.data.objects.new("Origin", None)
    anchor.location = shift.tolist()
    in_scene = set(scene.objects) - {scene.camera}  # the capture places its own camera
    scene.collection.objects.link(anchor)
    for item in in_scene:
        follows = any(each.type == "CHILD_OF" and each.enabled and each.target for each in item.constraints)
        if item.parent is None and not follows:
            item.parent = anchor
    # An instance of a collection would otherwise move twice: with its instancer, and with the collection's objects.
    for collection in {item.instance_collection for item in bpy.data.objects} - {None}:
        if in_scene.issuperset(collection.all_objects):
            collection.instance_offset += anchor.location
    bpy.context.view_layer.update()


def _reread_ply(path: Path, mesh: Any, centre: Array) -> bool:
    points = read_ply(path)
    if points is None or len(points.positions) != len(mesh.vertices):
        return False
    mesh.vertices.foreach_set("co", (points.positions - centre).ravel())
    mesh.update()
    if mesh.has_custom_normals:  # Blender stored them relative to the rounded faces
        mesh.normals_split_custom_set_from_vertices(np.zeros((len(mesh.vertices), 3)))
    return True


def _reimport_text(path: Path, scene: Any, centre: Array) -> bool:
    """Replace the scene's objects with those of a centred copy of the file. Return False for a binary STL."""
    copy, moved = Path(bpy.app.tempdir, path.name), False
    with explain_write_errors(copy), path.open("rb") as lines, copy.open("wb") as file:
        for line in lines:
            if b"\0" in line:
                return False
            if vertex := VERTEX_LINE.match(line):
                position = (float(text) - middle for text, middle in zip(vertex.groups()[1:], centre, strict=True))
                line, moved = vertex[1] + b" %.9g %.9g %.9g" % tuple(position) + line[vertex.end() :], True
            file.write(line)
    if moved:
        # The copy is not beside the material library and the textures, so it takes the original's materials.
        materials = {item.name: list(item.data.materials) for item in scene.objects}
        bpy.data.batch_remove([*scene.objects, *bpy.data.meshes])
        import_model(copy)
        for item in scene.objects:
            for slot, material in zip(item.material_slots, materials.get(item.name, []), strict=False):
                slot.material = material
    copy.unlink()
    return moved

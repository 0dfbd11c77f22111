"""Importing an exported mesh, point cloud or volume. The files are in the scene's coordinates."""

import math
from pathlib import Path
from typing import Any

import bpy
from numpy.typing import ArrayLike

from ...datasets.errors import UserError
from .display import exclude_from_lighting, set_solid_colour_type
from .materials import add_node_row, attribute_material, volume_material
from .placing import place_results, remove_results
from .ply import COLOUR_ATTRIBUTE, read_mesh

MESH, POINTS, VOLUME = "mesh", "points", "volume"


def import_mesh(scene: bpy.types.Scene, path: Path, group: str, upright: ArrayLike | None = None) -> bpy.types.Object:
    return _import_ply(scene, path, group, MESH, upright)


def import_points(scene: bpy.types.Scene, path: Path, group: str, upright: ArrayLike | None = None) -> bpy.types.Object:
    """Import a point cloud as loose vertices, with a Geometry Nodes modifier that turns them into renderable points."""
    item = _import_ply(scene, path, group, POINTS, upright)
    tree: Any = bpy.data.node_groups.new(item.name, "GeometryNodeTree")
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    radius = tree.interface.new_socket("Radius", in_out="INPUT", socket_type="NodeSocketFloat")
    # With this radius, the points roughly cover a surface as large as the cloud's bounding box.
    radius.default_value = 0.7 * item.dimensions.length / math.sqrt(len(item.data.vertices))
    radius.min_value = 0
    group_input, points, set_material, output = add_node_row(
        tree, "NodeGroupInput", "GeometryNodeMeshToPoints", "GeometryNodeSetMaterial", "NodeGroupOutput"
    )
    set_material.inputs["Material"].default_value = item.data.materials[0]
    for source, target in ((group_input, points), (points, set_material), (set_material, output)):
        tree.links.new(source.outputs[0], target.inputs[0])
    tree.links.new(group_input.outputs["Radius"], points.inputs["Radius"])
    item.modifiers.new("Points", "NODES").node_group = tree
    return item


def import_volume(scene: bpy.types.Scene, path: Path, group: str, upright: ArrayLike | None = None) -> bpy.types.Object:
    """Import an OpenVDB file. The volume only refers to the file, so the file must stay where it is."""
    volume = bpy.data.volumes.new("Volume")
    volume.filepath = str(path)
    if not volume.grids.load():
        cause = volume.grids.error_message
        bpy.data.volumes.remove(volume)
        raise UserError(f"Blender cannot read {path}: {cause}.", "Export the volume again.")
    remove_results(scene, group, VOLUME)
    volume.name = f"NeRF {group} {VOLUME}"
    volume.materials.append(volume_material(volume.name))
    volume.grids.active_index = volume.grids.find("density")  # Solid shading shows the active grid
    if bpy.app.version >= (5, 2, 0):  # Cycles' unbiased volume sampling suits thin smoke, not dense surfaces
        scene.cycles.volume_biased = True
    item = bpy.data.objects.new(volume.name, volume)
    exclude_from_lighting(item)
    place_results(scene, [item], group, VOLUME, upright)
    return item


def _import_ply(
    scene: bpy.types.Scene, path: Path, group: str, kind: str, upright: ArrayLike | None
) -> bpy.types.Object:
    mesh, location = read_mesh(path)
    remove_results(scene, group, kind)
    mesh.name = f"NeRF {group} {kind}"
    mesh.materials.append(attribute_material(mesh.name, COLOUR_ATTRIBUTE))
    item = bpy.data.objects.new(mesh.name, mesh)
    item.location = location
    exclude_from_lighting(item)
    place_results(scene, [item], group, kind, upright)
    set_solid_colour_type("VERTEX")
    return item

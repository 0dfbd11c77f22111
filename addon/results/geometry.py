"""Bringing an exported mesh, point cloud or volume into a scene. The files are in its coordinates."""

import math
from pathlib import Path
from typing import Any

import bpy
from numpy.typing import ArrayLike

from ...datasets.errors import UserError
from .materials import attribute_material, node_row, volume_material
from .meshes import COLOURS, read_mesh
from .placing import place_results, portable, remove_results
from .showing import colour_solid_views, keep_from_lighting

MESH, POINTS, VOLUME = "mesh", "points", "volume"


def import_mesh(scene: bpy.types.Scene, path: Path, preset: str, upright: ArrayLike | None = None) -> bpy.types.Object:
    return _import_ply(scene, path, preset, MESH, upright)


def import_points(
    scene: bpy.types.Scene, path: Path, preset: str, upright: ArrayLike | None = None
) -> bpy.types.Object:
    """Loose vertices, with a modifier that makes them points that render."""
    placed = _import_ply(scene, path, preset, POINTS, upright)
    tree: Any = bpy.data.node_groups.new(placed.name, "GeometryNodeTree")
    for direction in ("INPUT", "OUTPUT"):
        tree.interface.new_socket("Geometry", in_out=direction, socket_type="NodeSocketGeometry")
    radius = tree.interface.new_socket("Radius", in_out="INPUT", socket_type="NodeSocketFloat")
    # About what covers a surface as large as the cloud's box.
    radius.default_value = 0.7 * placed.dimensions.length / math.sqrt(len(placed.data.vertices))
    radius.min_value = 0
    given, points, coloured, output = node_row(
        tree, "NodeGroupInput", "GeometryNodeMeshToPoints", "GeometryNodeSetMaterial", "NodeGroupOutput"
    )
    coloured.inputs["Material"].default_value = placed.data.materials[0]
    for source, target in ((given, points), (points, coloured), (coloured, output)):
        tree.links.new(source.outputs[0], target.inputs[0])
    tree.links.new(given.outputs["Radius"], points.inputs["Radius"])
    placed.modifiers.new("Points", "NODES").node_group = tree
    return placed


def import_volume(
    scene: bpy.types.Scene, path: Path, preset: str, upright: ArrayLike | None = None
) -> bpy.types.Object:
    """The object goes on reading the file."""
    volume = bpy.data.volumes.new("Volume")
    volume.filepath = portable(path)
    if not volume.grids.load():
        cause = volume.grids.error_message
        bpy.data.volumes.remove(volume)
        raise UserError(f"Blender cannot read {path}: {cause}.", "Export the volume again.")
    remove_results(scene, preset, VOLUME)
    volume.name = f"NeRF {preset} {VOLUME}"
    volume.materials.append(volume_material(volume.name))
    volume.grids.active_index = volume.grids.find("density")  # the one that Solid shading shows
    if bpy.app.version >= (5, 2, 0):  # Cycles' newer way with volumes suits thin smoke, not dense surfaces
        scene.cycles.volume_biased = True
    placed = bpy.data.objects.new(volume.name, volume)
    keep_from_lighting(placed)
    place_results(scene, [placed], preset, VOLUME, upright)
    return placed


def _import_ply(
    scene: bpy.types.Scene, path: Path, preset: str, kind: str, upright: ArrayLike | None
) -> bpy.types.Object:
    mesh = read_mesh(path)
    remove_results(scene, preset, kind)
    mesh.name = f"NeRF {preset} {kind}"
    mesh.materials.append(attribute_material(mesh.name, COLOURS))
    placed = bpy.data.objects.new(mesh.name, mesh)
    keep_from_lighting(placed)
    place_results(scene, [placed], preset, kind, upright)
    colour_solid_views("VERTEX")
    return placed

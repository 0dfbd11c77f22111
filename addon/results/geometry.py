"""Bringing exported geometry into a scene."""

from pathlib import Path

import bpy

from ...datasets.errors import UserError
from .placing import place_results, remove_results

MESH = "mesh"


def import_mesh(scene: bpy.types.Scene, path: Path, preset: str) -> bpy.types.Object:
    """A PLY file in scene coordinates, with a material that shows its vertex colours."""
    placed = _read_ply(path)
    remove_results(scene, preset, MESH)
    placed.name = placed.data.name = f"NeRF {preset} mesh"
    placed.data.shade_smooth()
    placed.data.materials.append(_baked_material(placed.name, placed.data.color_attributes[0].name))
    placed.visible_diffuse = placed.visible_glossy = placed.visible_shadow = False  # it would relight its source
    place_results(scene, [placed], preset, MESH)
    _show_vertex_colours()
    return placed


def _read_ply(path: Path) -> bpy.types.Object:
    """An unlinked object. The importer selects what it makes, so the user's selection is put back."""
    layer = bpy.context.view_layer
    active, selected, before = layer.objects.active, list(layer.objects.selected), set(bpy.data.objects)
    try:
        bpy.ops.wm.ply_import(filepath=str(path), forward_axis="Y", up_axis="Z", import_colors="SRGB")
    except RuntimeError as error:
        raise UserError(f"Blender cannot read {path}: {str(error).strip()}. Export the mesh again.") from error
    (placed,) = set(bpy.data.objects) - before
    placed.select_set(False)
    for collection in placed.users_collection:
        collection.objects.unlink(placed)
    layer.objects.active = active
    for item in selected:
        item.select_set(True)
    return placed


def _baked_material(name: str, attribute: str) -> bpy.types.Material:
    """Emission, because the colours already hold the scene's light."""
    material = bpy.data.materials.new(name)
    material.use_nodes = True
    material.cycles.emission_sampling = "NONE"
    tree = material.node_tree
    tree.nodes.clear()
    kinds = ("ShaderNodeVertexColor", "ShaderNodeEmission", "ShaderNodeOutputMaterial")
    colours, emission, output = nodes = [tree.nodes.new(kind) for kind in kinds]
    for column, node in enumerate(nodes):
        node.location = (220 * column, 0)
    colours.layer_name = attribute
    tree.links.new(colours.outputs["Color"], emission.inputs["Color"])
    tree.links.new(emission.outputs[0], output.inputs["Surface"])
    return material


def _show_vertex_colours() -> None:
    """Solid shading draws a mesh in one grey until it is told to use colour attributes."""
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            space = area.spaces.active
            if isinstance(space, bpy.types.SpaceView3D) and space.shading.color_type == "MATERIAL":
                space.shading.color_type = "VERTEX"

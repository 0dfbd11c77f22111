"""Materials for imported results. They are emissive, because a result's colours already include the lighting."""

from typing import Any

import bpy

from ..working_space import srgb_primaries


def attribute_material(name: str, attribute: str) -> bpy.types.Material:
    material, (colours, emission, output) = _new_material(name, "Attribute", "Emission")
    colours.attribute_name = attribute
    link = material.node_tree.links.new
    link(colours.outputs["Color"], emission.inputs["Color"])
    link(emission.outputs[0], output.inputs["Surface"])
    return material


def image_material(name: str, image: bpy.types.Image) -> bpy.types.Material:
    material, (texture, transparent, emission, mix, output) = _new_material(
        name, "TexImage", "BsdfTransparent", "Emission", "MixShader"
    )
    texture.image, texture.extension = image, "EXTEND"
    material.node_tree.nodes.active = texture  # Solid shading shows the active texture
    link = material.node_tree.links.new
    link(texture.outputs["Color"], emission.inputs["Color"])
    for source, target in zip(
        (texture.outputs["Alpha"], transparent.outputs[0], emission.outputs[0]), mix.inputs, strict=True
    ):
        link(source, target)
    link(mix.outputs[0], output.inputs["Surface"])
    return material


def volume_material(name: str) -> bpy.types.Material:
    """Create a material with NeRF's emission-absorption model, in which both are proportional to the density."""
    material, (grids, absorption, emission, add, output) = _new_material(
        name, "VolumeInfo", "VolumeAbsorption", "Emission", "AddShader"
    )
    absorption.inputs["Color"].default_value = (0, 0, 0, 1)
    link = material.node_tree.links.new
    link(grids.outputs["Density"], absorption.inputs["Density"])
    link(grids.outputs["Density"], emission.inputs["Strength"])
    link(_to_working_space(material.node_tree, grids.outputs["Color"]), emission.inputs["Color"])
    link(absorption.outputs[0], add.inputs[0])
    link(emission.outputs[0], add.inputs[1])
    link(add.outputs[0], output.inputs["Volume"])
    return material


def add_node_row(tree: Any, *kinds: str) -> list[Any]:
    """Add a node of each type to a node tree, laid out from left to right."""
    nodes = [tree.nodes.new(kind) for kind in kinds]
    for column, node in enumerate(nodes):
        node.location = (280 * column, 0)
    return nodes


def _to_working_space(tree: Any, colour: Any) -> Any:
    """Add nodes that convert a socket's linear sRGB colour to the working space, and return their output.

    The primaries are colour nodes, so Blender converts them if the user changes the working space later.
    """
    channels, total = tree.nodes.new("ShaderNodeSeparateXYZ"), None
    channels.location = (0, -300)
    tree.links.new(colour, channels.inputs[0])
    for row, (channel, rgb) in enumerate(zip(channels.outputs, srgb_primaries(), strict=True), 1):
        primary, term = tree.nodes.new("ShaderNodeRGB"), tree.nodes.new("ShaderNodeVectorMath")
        primary.location, term.location = (200, -300 * row), (400, -300 * row)
        primary.outputs[0].default_value, term.operation = (*rgb, 1), "MULTIPLY_ADD"
        for source, target in zip((channel, primary.outputs[0], total), term.inputs, strict=False):
            if source is not None:
                tree.links.new(source, target)
        total = term.outputs[0]
    return total


def _new_material(name: str, *kinds: str) -> tuple[bpy.types.Material, list[Any]]:
    """Create a material with unlinked shader nodes of these types, followed by an output node."""
    material = bpy.data.materials.new(name)
    if bpy.app.version < (5, 0, 0):
        material.use_nodes = True
    material.cycles.emission_sampling = "NONE"
    material.node_tree.nodes.clear()
    return material, add_node_row(material.node_tree, *(f"ShaderNode{kind}" for kind in (*kinds, "OutputMaterial")))

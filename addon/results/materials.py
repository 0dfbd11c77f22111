"""Materials that show a result's own colours. They emit, as those colours already hold the scene's light."""

from typing import Any

import bpy


def attribute_material(name: str, attribute: str) -> bpy.types.Material:
    material, (colours, emission, output) = _material(name, "Attribute", "Emission")
    colours.attribute_name = attribute
    link = material.node_tree.links.new
    link(colours.outputs["Color"], emission.inputs["Color"])
    link(emission.outputs[0], output.inputs["Surface"])
    return material


def image_material(name: str, image: bpy.types.Image) -> bpy.types.Material:
    material, (texture, clear, emission, mix, output) = _material(
        name, "TexImage", "BsdfTransparent", "Emission", "MixShader"
    )
    texture.image, texture.extension = image, "EXTEND"
    material.node_tree.nodes.active = texture  # the one that Solid shading shows
    link = material.node_tree.links.new
    link(texture.outputs["Color"], emission.inputs["Color"])
    for source, target in zip(
        (texture.outputs["Alpha"], clear.outputs[0], emission.outputs[0]), mix.inputs, strict=True
    ):
        link(source, target)
    link(mix.outputs[0], output.inputs["Surface"])
    return material


def volume_material(name: str) -> bpy.types.Material:
    """NeRF's own model: each point absorbs, and emits its colour, in proportion to its density."""
    material, (grids, absorption, emission, both, output) = _material(
        name, "VolumeInfo", "VolumeAbsorption", "Emission", "AddShader"
    )
    absorption.inputs["Color"].default_value = (0, 0, 0, 1)
    link = material.node_tree.links.new
    link(grids.outputs["Density"], absorption.inputs["Density"])
    link(grids.outputs["Density"], emission.inputs["Strength"])
    link(grids.outputs["Color"], emission.inputs["Color"])
    link(absorption.outputs[0], both.inputs[0])
    link(emission.outputs[0], both.inputs[1])
    link(both.outputs[0], output.inputs["Volume"])
    return material


def node_row(tree: Any, *kinds: str) -> list[Any]:
    nodes = [tree.nodes.new(kind) for kind in kinds]
    for column, node in enumerate(nodes):
        node.location = (280 * column, 0)
    return nodes


def _material(name: str, *kinds: str) -> tuple[bpy.types.Material, list[Any]]:
    material = bpy.data.materials.new(name)
    if bpy.app.version < (5, 0, 0):
        material.use_nodes = True
    material.cycles.emission_sampling = "NONE"
    material.node_tree.nodes.clear()
    return material, node_row(material.node_tree, *(f"ShaderNode{kind}" for kind in (*kinds, "OutputMaterial")))

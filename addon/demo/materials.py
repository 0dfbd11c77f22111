"""Procedural materials and a sky, so that the demo needs no image files."""

import bpy

Colour = tuple[float, float, float]  # linear RGB
Ramp = dict[float, Colour]  # the stops of a colour ramp, by position


def plain_material(name: str, colour: Colour, roughness: float, metallic: float = 0) -> bpy.types.Material:
    material = bpy.data.materials.new(name)
    material.use_nodes = True
    material.diffuse_color = (*colour, 1)  # type: ignore[assignment]
    inputs = _node(material.node_tree, "BSDF_PRINCIPLED").inputs
    for socket, value in {"Base Color": (*colour, 1), "Roughness": roughness, "Metallic": metallic}.items():
        inputs[socket].default_value = value
    return material


def noise_material(
    name: str, ramp: Ramp, frequencies: tuple[float, float, float], roughness: float
) -> bpy.types.Material:
    """Make a material of noise through a colour ramp. Unequal x, y and z frequencies give wood grain or bands."""
    material = plain_material(name, next(iter(ramp.values())), roughness)
    tree = material.node_tree
    assert tree is not None
    coordinates, noise = tree.nodes.new("ShaderNodeTexCoord"), tree.nodes.new("ShaderNodeTexNoise")
    noise.texture_mapping.scale = frequencies
    noise.inputs["Scale"].default_value = 1
    tree.links.new(coordinates.outputs["Object"], noise.inputs["Vector"])
    _link_through_ramp(tree, noise.outputs[0], ramp, _node(tree, "BSDF_PRINCIPLED").inputs["Base Color"])
    return material


def gradient_sky(ramp: Ramp) -> bpy.types.World:
    """Make a world whose colour follows `ramp` from the horizon (0) to the zenith (1), for metal to reflect."""
    world = bpy.data.worlds.new("Sky")
    world.use_nodes = True
    world.cycles.sampling_method = "NONE"  # the sky is nearly uniform, so light samples are better spent on the sun
    tree = world.node_tree
    assert tree is not None
    direction, axes = tree.nodes.new("ShaderNodeTexCoord"), tree.nodes.new("ShaderNodeSeparateXYZ")
    tree.links.new(direction.outputs["Generated"], axes.inputs[0])
    _link_through_ramp(tree, axes.outputs["Z"], ramp, _node(tree, "BACKGROUND").inputs["Color"])
    return world


def _node(tree: bpy.types.NodeTree | None, kind: str) -> bpy.types.Node:
    return next(node for node in tree.nodes if node.type == kind)  # node names depend on the UI language


def _link_through_ramp(
    tree: bpy.types.NodeTree, source: bpy.types.NodeSocket, ramp: Ramp, target: bpy.types.NodeSocket
) -> None:
    node = tree.nodes.new("ShaderNodeValToRGB")
    stops = node.color_ramp.elements
    stops.remove(stops[1])
    stops[0].position = min(ramp)
    for position, colour in ramp.items():
        stop = stops[0] if position == min(ramp) else stops.new(position)
        stop.color = (*colour, 1)
    tree.links.new(source, node.inputs[0])
    tree.links.new(node.outputs["Color"], target)

"""Alpha clipping for the passes: a ray goes through every surface whose alpha is under a half, and through volumes.

Cycles decides at random whether a ray crosses a partly transparent surface or a volume, so one ray a pixel would give
noise. A shader cannot read its own alpha, so it is computed again here, with maths nodes that mirror the shader nodes.
"""

from typing import Any

import bpy
import numpy as np

from .contents import SceneContents
from .nodes import Source, add_node, feed, source_of
from .shading import used_nodes

ALPHA_THRESHOLD = 0.5
MAX_TRANSPARENT_BOUNCES = 1024  # Cycles' own limit


def clip_alpha(scene: Any, contents: SceneContents) -> None:
    layer = bpy.context.view_layer
    layer.pass_alpha_threshold = ALPHA_THRESHOLD
    scene.cycles.transparent_max_bounces = MAX_TRANSPARENT_BOUNCES
    scene.world = None  # it may hold a volume
    for item in bpy.data.objects:
        if item.type == "VOLUME" and not item.modifiers:
            item.visible_camera = False
    for material in contents.materials | {layer.material_override}:
        nodes = list(used_nodes(material))
        if nodes and (output := material.node_tree.get_output_node("CYCLES")):
            if any(map(_may_be_transparent, nodes)):
                _clip_surface(output.inputs["Surface"])
            _remove_volume(output)


def _may_be_transparent(node: Any) -> bool:
    return node.type == "BSDF_TRANSPARENT" or (node.type == "BSDF_PRINCIPLED" and source_of(node.inputs["Alpha"]) != 1)


def _clip_surface(surface: Any) -> None:
    tree = surface.id_data
    if isinstance(shader := source_of(surface), bpy.types.NodeSocket):
        clipped = _maths(tree, "GREATER_THAN", _transparency(surface), 1 - ALPHA_THRESHOLD)
        feed(surface, add_node(tree, "MixShader", clipped, shader, add_node(tree, "BsdfTransparent")))


def _remove_volume(output: Any) -> None:
    for link in output.inputs["Volume"].links:
        output.id_data.links.remove(link)
        if not output.inputs["Surface"].is_linked:  # a material with neither would be opaque
            feed(output.inputs["Surface"], add_node(output.id_data, "BsdfTransparent"))


def _transparency(socket: Any) -> Source:
    """Return one minus the alpha of the shader that feeds an input socket."""
    output, tree = source_of(socket), socket.id_data
    if not isinstance(output, bpy.types.NodeSocket) or output.type != "SHADER":
        return 0.0
    node: Any = output.node
    if node.mute:
        return next((_transparency(link.from_socket) for link in node.internal_links if link.to_socket == output), 0.0)
    match node.type:
        case "BSDF_TRANSPARENT":
            colour = source_of(node.inputs["Color"])
            return colour if isinstance(colour, bpy.types.NodeSocket) else float(np.mean(colour[:3]))
        case "BSDF_PRINCIPLED":
            return _maths(tree, "SUBTRACT", 1.0, source_of(node.inputs["Alpha"]))
        case "MIX_SHADER":
            ends = map(_transparency, node.inputs[1:])
            return add_node(tree, "MapRange", source_of(node.inputs[0]), 0.0, 1.0, *ends)
        case "ADD_SHADER":
            return _maths(tree, "ADD", *map(_transparency, node.inputs))
        case "REROUTE":
            return _transparency(node.inputs[0])
        case "GROUP_INPUT":
            return node.outputs[_twin_name(output)]
        case "GROUP" if node.node_tree:
            return _group_transparency(node, _twin_name(output))
    return 0.0


def _group_transparency(node: Any, name: str) -> Source:
    """Give each shader socket of a group node a twin that carries its transparency. Return the twin output `name`."""
    group = node.node_tree
    if name not in node.outputs:
        node.node_tree = group = group.copy()  # the original may be shared, or linked from a library
        for side, sockets in (("INPUT", node.inputs), ("OUTPUT", node.outputs)):
            for twin in _shader_twins(sockets):
                group.interface.new_socket(twin, in_out=side, socket_type="NodeSocketFloat")
        ends = [each for each in group.nodes if each.type == "GROUP_OUTPUT" and each.is_active_output]
        for each in (node, *ends):
            for twin, socket in _shader_twins(each.inputs).items():
                feed(each.inputs[twin], _transparency(socket))
    return node.outputs[name]


def _shader_twins(sockets: Any) -> dict[str, Any]:
    return {_twin_name(socket): socket for socket in sockets if socket.type == "SHADER"}


def _twin_name(socket: Any) -> str:
    return f"Transparency of {socket.identifier}"


def _maths(tree: Any, operation: str, *sources: Source) -> Source:
    return add_node(tree, "Math", *sources, operation=operation, use_clamp=True)

"""Finding the shader nodes that a render uses."""

from collections.abc import Iterator
from typing import Any

import bpy

from .contents import SceneContents

OUTPUT_NODE_TYPES = {"OUTPUT_MATERIAL", "OUTPUT_WORLD", "OUTPUT_LIGHT", "GROUP_OUTPUT"}


def used_nodes(owner: Any) -> Iterator[Any]:
    """Yield the nodes that feed an output of a material, light or world, including nodes inside groups."""
    # From Blender 5.0 on, nodes are always used and `use_nodes` is deprecated.
    if owner is not None and owner.node_tree and (bpy.app.version >= (5, 0, 0) or owner.use_nodes):
        yield from _upstream_nodes(owner.node_tree)


def rendered_nodes(scene: bpy.types.Scene, contents: SceneContents) -> Iterator[Any]:
    for owner in (*contents.materials, *contents.lights, scene.world):
        yield from used_nodes(owner)


def has_displacement(contents: SceneContents) -> bool:
    """Return whether a shader moves any surface away from its vertices."""
    nodes = (node for each in contents.materials if each.displacement_method != "BUMP" for node in used_nodes(each))
    return any(node.type == "OUTPUT_MATERIAL" and node.inputs["Displacement"].is_linked for node in nodes)


def has_volume(world: bpy.types.World | None) -> bool:
    return any(node.type == "OUTPUT_WORLD" and node.inputs["Volume"].is_linked for node in used_nodes(world))


def _upstream_nodes(tree: Any) -> Iterator[Any]:
    links = [(link.from_node, link.to_node) for link in tree.links if not link.is_muted]
    seen, frontier = set(), {node for node in tree.nodes if node.type in OUTPUT_NODE_TYPES}
    while frontier:
        seen |= frontier
        frontier = {source for source, target in links if target in frontier} - seen
    for node in seen:
        if not node.mute:
            yield node
            if node.type == "GROUP" and node.node_tree:
                yield from _upstream_nodes(node.node_tree)

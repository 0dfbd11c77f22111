"""What the render's shaders are made of."""

from collections.abc import Iterator
from typing import Any

import bpy

from .survey import Survey

OUTPUTS = {"OUTPUT_MATERIAL", "OUTPUT_WORLD", "OUTPUT_LIGHT", "GROUP_OUTPUT"}


def used_nodes(owner: Any) -> Iterator[Any]:
    """The nodes that lead to an output of a material, light or world, those inside groups included."""
    # From 5.0 on, nodes are always used and the switch is on its way out.
    if owner is not None and owner.node_tree and (bpy.app.version >= (5, 0, 0) or owner.use_nodes):
        yield from _upstream_nodes(owner.node_tree)


def rendered_nodes(scene: bpy.types.Scene, survey: Survey) -> Iterator[Any]:
    for owner in (*survey.materials, *survey.lamps, scene.world):
        yield from used_nodes(owner)


def _upstream_nodes(tree: Any) -> Iterator[Any]:
    links = [(link.from_node, link.to_node) for link in tree.links if not link.is_muted]
    seen, newest = set(), {node for node in tree.nodes if node.type in OUTPUTS}
    while newest:
        seen |= newest
        newest = {source for source, target in links if target in newest} - seen
    for node in seen:
        if not node.mute:
            yield node
            if node.type == "GROUP" and node.node_tree:
                yield from _upstream_nodes(node.node_tree)

"""Editing shader node trees."""

from typing import Any

import bpy

Source = Any  # what feeds an input: an output socket, or a constant


def source_of(socket: Any) -> Source:
    """Return the output that feeds an input socket, or else the socket's own value. An empty shader input gives 0."""
    links = [link for link in socket.links if not link.is_muted]
    return links[0].from_socket if links else getattr(socket, "default_value", 0.0)


def feed(socket: Any, source: Source) -> None:
    if isinstance(source, bpy.types.NodeSocket):
        socket.id_data.links.new(source, socket)
    else:
        socket.default_value = source


def add_node(tree: Any, kind: str, *sources: Source, **properties: Any) -> Any:
    """Add a node of type ShaderNode`kind`, feed its first inputs from `sources`, and return its first output."""
    node = tree.nodes.new(f"ShaderNode{kind}")
    for name, value in properties.items():
        setattr(node, name, value)
    for socket, source in zip(node.inputs, sources, strict=False):
        feed(socket, source)
    return node.outputs[0]

"""Showing vertex colours. Blender renders them only through a material that reads them, and scans come without one."""

from typing import Any

import bpy
import numpy as np

from .nodes import add_node, feed
from .shading import used_nodes

MIN_PLAIN_GREY = 0.4  # exporters write a placeholder material in a grey that is at least this light


def show_vertex_colours(scene: Any, imported: bool) -> bool:
    """Use a mesh's colours wherever it has no material, and return whether any mesh needed that.

    In an `imported` model, they also replace a plain grey material. Colours that are all the same may be only a
    default, so they count only in an imported mesh with no material.
    """
    meshes = {item.data for item in bpy.data.objects if item.type == "MESH" and item.data.color_attributes}
    painted = False
    for mesh in meshes:
        attributes = mesh.color_attributes
        colours = attributes.get(attributes.default_color_name) or attributes[0]
        for slot, material in enumerate(list(mesh.materials) or [None]):
            unpainted = material is None or (imported and _is_plain(material))
            if unpainted and ((imported and material is None) or _varies(colours)):
                _set_material(mesh, slot, _with_colours(material, colours.name))
                attributes.active_color = colours  # Workbench shows the active attribute
                painted = True
    if painted and imported and not any(image.source == "FILE" for image in bpy.data.images):
        scene.display.shading.color_type = "VERTEX"
    return painted


def _base_colour(material: Any) -> Any:
    return next((node.inputs["Base Color"] for node in used_nodes(material) if node.type == "BSDF_PRINCIPLED"), None)


def _is_plain(material: Any) -> bool:
    socket = _base_colour(material)
    if socket is None or socket.is_linked:
        return False
    colour = socket.default_value[:3]
    return min(colour) >= MIN_PLAIN_GREY and max(colour) - min(colour) < 0.01


def _varies(attribute: Any) -> bool:
    colours = np.empty((len(attribute.data), 4), np.float32)
    attribute.data.foreach_get("color", colours.ravel())
    return bool((colours[:, :3] != colours[:1, :3]).any())


def _with_colours(material: Any, attribute: str) -> bpy.types.Material:
    """Return a copy of `material`, or a new material, whose base colour is the colour attribute."""
    painted = material.copy() if material else bpy.data.materials.new("Vertex colours")
    painted.use_nodes = True
    feed(_base_colour(painted), add_node(painted.node_tree, "VertexColor", layer_name=attribute))
    return painted


def _set_material(mesh: Any, slot: int, material: bpy.types.Material) -> None:
    if mesh.materials:
        mesh.materials[slot] = material
    else:
        mesh.materials.append(material)

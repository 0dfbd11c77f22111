"""Where results go. Each preset has a collection, and a new result replaces the last one of its kind."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix
from numpy.typing import ArrayLike

# Custom properties, which survive renaming and saving. KIND is on every object that nerfsmith brings in.
KIND, PRESET, GIVEN_NAME = "nerfsmith_result", "nerfsmith_preset", "nerfsmith_name"
PARENT = "upright"
OFFSET = "nerfsmith_offset"  # on a scene: how far its results stand beside their source


def is_result(item: bpy.types.Object) -> bool:
    return item.get(KIND) is not None


def results_of(scene: bpy.types.Scene, kind: str) -> list[bpy.types.Object]:
    return sorted((item for item in scene.objects if item.get(KIND) == kind), key=lambda item: item.name)


def results_collections(scene: bpy.types.Scene) -> list[bpy.types.Collection]:
    return [child for child in scene.collection.children_recursive if child.get(PRESET) is not None]


def results_collection(scene: bpy.types.Scene, preset: str) -> bpy.types.Collection:
    for collection in results_collections(scene):
        if collection[PRESET] == preset:
            return collection
    collection = bpy.data.collections.new(f"NeRF {preset}")
    collection[PRESET] = preset
    scene.collection.children.link(collection)
    return collection


def offset_of(scene: bpy.types.Scene) -> tuple[float, ...]:
    return tuple(scene.get(OFFSET, (0.0, 0.0, 0.0)))


def portable(path: Path) -> str:
    """Relative if it lies below the .blend file's folder, so that the two can move together."""
    if bpy.data.filepath and path.is_relative_to(folder := Path(bpy.data.filepath).parent):
        return f"//{path.relative_to(folder)}"
    return str(path)


def remove_results(scene: bpy.types.Scene, preset: str, kind: str) -> None:
    """With the data that only they used. A renamed result, or a copy of one, is the user's and stays."""
    collection = results_collection(scene, preset)
    blocks: set[bpy.types.ID] = {
        item for item in collection.objects if (item.get(KIND), item.get(GIVEN_NAME)) == (kind, item.name)
    }
    while blocks:
        used = {part for block in blocks for part in _parts(block) if part is not None}
        bpy.data.batch_remove(list(blocks))
        blocks = {part for part in used if part.users == 0}


def place_results(
    scene: bpy.types.Scene, items: Sequence[bpy.types.Object], preset: str, kind: str, upright: ArrayLike | None = None
) -> None:
    """Mark and link new objects, named already. Their transforms are in the scene coordinates of their dataset.

    `upright` [4, 4] is that dataset's `upright_in_scene`. Unless it is the identity, they get a parent that holds it.
    """
    collection = results_collection(scene, preset)
    parent = None if upright is None else _upright_parent(collection, np.asarray(upright))
    for item in items:
        _adopt(collection, item, kind)
        item.parent = parent
        (parent or item).delta_location = offset_of(scene)
    bpy.data.batch_remove([item for item in collection.objects if item.get(KIND) == PARENT and not item.children])


def _upright_parent(collection: bpy.types.Collection, upright: np.ndarray) -> bpy.types.Object | None:
    """Results of one dataset share it, wherever the user has moved it since."""
    if np.allclose(upright, np.eye(4)):
        return None
    for item in collection.objects:
        if item.get(KIND) == PARENT and np.allclose(item[PARENT], upright.ravel(), atol=1e-5):
            return item
    parent = bpy.data.objects.new(f"{collection.name} upright", None)
    parent.matrix_basis, parent[PARENT] = Matrix(upright.tolist()), upright.ravel().tolist()
    _adopt(collection, parent, PARENT)
    return parent


def _adopt(collection: bpy.types.Collection, item: bpy.types.Object, kind: str) -> None:
    item[KIND], item[GIVEN_NAME] = kind, item.name
    collection.objects.link(item)


def _parts(block: bpy.types.ID) -> list[Any]:
    match block:
        case bpy.types.Object():
            groups = [modifier.node_group for modifier in block.modifiers if modifier.type == "NODES"]
            return [block.data, block.animation_data and block.animation_data.action, *groups]
        case bpy.types.Camera():
            images = [background.image for background in block.background_images]
            return [block.animation_data and block.animation_data.action, *images]
        case bpy.types.Mesh() | bpy.types.Volume():
            return list(block.materials)
        case bpy.types.Material() if block.node_tree:
            return [node.image for node in block.node_tree.nodes if node.type == "TEX_IMAGE"]
        case bpy.types.NodeTree():
            return [node.inputs["Material"].default_value for node in block.nodes if node.type == "SET_MATERIAL"]
    return []

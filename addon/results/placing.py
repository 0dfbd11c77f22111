"""Adding results to a scene and removing them.

A result is any object that nerfsmith imports. A group is the results of one subject and one preset. It has its own
collection, in which a new result replaces the previous one of the same kind.
"""

from collections.abc import Sequence
from itertools import chain, count
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix
from numpy.typing import ArrayLike

# Results are tagged with custom properties, because those survive renaming and saving.
KIND_KEY = "nerfsmith_result"  # on every result: its kind, such as "mesh" or "view"
NAME_KEY = "nerfsmith_name"  # on every result: its original name, which reveals renames and duplicates
GROUP_KEY = "nerfsmith_preset"  # on a collection of results: its group, such as "fast" or "fast 2"
OFFSET_KEY = "nerfsmith_offset"  # on a scene: the results' offset from their source in Side by Side mode
UPRIGHT = "upright"  # the kind of the parent empty, and the key of its original matrix


def is_result(item: bpy.types.Object) -> bool:
    return item.get(KIND_KEY) is not None


def results_of(scene: bpy.types.Scene, kind: str) -> list[bpy.types.Object]:
    return sorted((item for item in scene.objects if item.get(KIND_KEY) == kind), key=lambda item: item.name)


def results_collections(scene: bpy.types.Scene) -> list[bpy.types.Collection]:
    return [child for child in scene.collection.children_recursive if child.get(GROUP_KEY) is not None]


def results_collection(scene: bpy.types.Scene, group: str) -> bpy.types.Collection:
    """Return the group's collection, creating it if the scene has none."""
    for collection in results_collections(scene):
        if collection[GROUP_KEY] == group:
            return collection
    collection = bpy.data.collections.new(f"NeRF {group}")
    collection[GROUP_KEY] = group
    scene.collection.children.link(collection)
    return collection


def unused_group(scene: bpy.types.Scene, preset: str) -> str:
    used = {collection[GROUP_KEY] for collection in results_collections(scene)}
    return next(group for group in chain([preset], (f"{preset} {number}" for number in count(2))) if group not in used)


def offset_of(scene: bpy.types.Scene) -> tuple[float, ...]:
    return tuple(scene.get(OFFSET_KEY, (0.0, 0.0, 0.0)))


def remove_results(scene: bpy.types.Scene, group: str, kind: str) -> None:
    """Remove a group's results of one kind, and the data-blocks that only they used.

    A result that the user has renamed or duplicated is kept.
    """
    collection = results_collection(scene, group)
    blocks: set[bpy.types.ID] = {
        item for item in collection.objects if (item.get(KIND_KEY), item.get(NAME_KEY)) == (kind, item.name)
    }
    while blocks:
        used = {dependency for block in blocks for dependency in dependencies(block) if dependency is not None}
        bpy.data.batch_remove(list(blocks))
        blocks = {dependency for dependency in used if dependency.users == 0}


def place_results(
    scene: bpy.types.Scene, items: Sequence[bpy.types.Object], group: str, kind: str, upright: ArrayLike | None = None
) -> None:
    """Tag new objects as results and link them into the group's collection.

    The objects must have their final names, and transforms in their dataset's scene coordinates. `upright` [4, 4] is
    that dataset's `upright_in_scene`. Unless it is the identity, the objects are parented to an empty with that
    rotation.
    """
    collection = results_collection(scene, group)
    parent = None if upright is None else _upright_parent(collection, np.asarray(upright))
    for item in items:
        _tag_and_link(collection, item, kind)
        item.parent = parent
        (parent or item).delta_location = offset_of(scene)
    bpy.data.batch_remove([item for item in collection.objects if item.get(KIND_KEY) == UPRIGHT and not item.children])


def _upright_parent(collection: bpy.types.Collection, upright: np.ndarray) -> bpy.types.Object | None:
    """Return the empty that holds a dataset's upright rotation, or None if the rotation is the identity.

    All results of a dataset share one empty, even after the user has moved it.
    """
    if np.allclose(upright, np.eye(4)):
        return None
    for item in collection.objects:
        if item.get(KIND_KEY) == UPRIGHT and np.allclose(item[UPRIGHT], upright.ravel(), atol=1e-5):
            return item
    parent = bpy.data.objects.new(f"{collection.name} upright", None)
    parent.matrix_basis, parent[UPRIGHT] = Matrix(upright.tolist()), upright.ravel().tolist()
    _tag_and_link(collection, parent, UPRIGHT)
    return parent


def _tag_and_link(collection: bpy.types.Collection, item: bpy.types.Object, kind: str) -> None:
    item[KIND_KEY], item[NAME_KEY] = kind, item.name
    collection.objects.link(item)


def dependencies(block: bpy.types.ID) -> list[Any]:
    """Return the data-blocks that a result's data-block refers to. The list may contain None."""
    match block:
        case bpy.types.Object():
            groups = [modifier.node_group for modifier in block.modifiers if modifier.type == "NODES"]
            return [block.data, block.animation_data and block.animation_data.action, *groups]
        case bpy.types.Camera():
            images = [background.image for background in block.background_images]
            return [block.animation_data and block.animation_data.action, *images]
        case bpy.types.Mesh() | bpy.types.Volume() | bpy.types.PointCloud():
            return list(block.materials)
        case bpy.types.Material() if block.node_tree:
            return [node.image for node in block.node_tree.nodes if node.type == "TEX_IMAGE"]
        case bpy.types.NodeTree():
            return [node.inputs["Material"].default_value for node in block.nodes if node.type == "SET_MATERIAL"]
    return []

"""The Show mode, and keeping renders in step with it.

Blender's eye icons affect only viewports. A result lies on its source, so one that is hidden would render through it.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import bpy
from mathutils import Vector

from .display import HIDDEN_KEY
from .placing import OFFSET_KEY, is_result, results_collections

UNRENDERED_KEY = "nerfsmith_unrendered"  # on the objects that this module took out of renders, so it restores no others
NON_GEOMETRY_TYPES = {"CAMERA", "LIGHT", "LIGHT_PROBE", "SPEAKER", "ARMATURE", "LATTICE"}
SIDE_BY_SIDE_SPACING = 1.15  # the results' offset, as a multiple of the source's width


def apply_show_mode(scene: bpy.types.Scene, mode: str, find_subject: Callable[[], Iterable[bpy.types.Object]]) -> None:
    """Show the source, the results, both, or both side by side."""
    collections = results_collections(scene)
    reveal_source(scene)
    for layer in scene.view_layers:
        for child in _descendants(layer.layer_collection):
            if child.collection in collections:
                child.hide_viewport = mode == "source"
    subject = find_subject()  # this must follow the unhiding, because hidden objects cannot be measured
    source = [item for item in subject if not is_result(item) and item.type not in NON_GEOMETRY_TYPES]
    offset_x = SIDE_BY_SIDE_SPACING * _width_along_x(scene, source) if mode == "side_by_side" else 0.0
    scene[OFFSET_KEY] = offset = (offset_x, 0.0, 0.0)
    for collection in collections:
        for item in collection.objects:
            if is_result(item) and item.parent is None:
                item.delta_location = offset
    _hide_source(scene, source if mode == "result" else [])


def reveal_source(scene: bpy.types.Scene) -> None:
    """Put the objects that the Show mode hid back in viewports and in renders."""
    for layer in scene.view_layers:
        layer.update()
        for item in layer.objects:
            if item.get(HIDDEN_KEY):
                item.hide_set(False, view_layer=layer)
    for item in scene.objects:
        if item.pop(HIDDEN_KEY, None):
            _set_unrendered(item, False)


@contextmanager
def source_revealed(scene: bpy.types.Scene) -> Iterator[None]:
    """Reveal the source for the length of the block, so that it can be captured."""
    hidden = {item for item in scene.objects if item.get(HIDDEN_KEY)} - _visibility([scene])[1]
    reveal_source(scene)
    try:
        yield
    finally:
        _hide_source(scene, hidden)


def match_renders_to_viewports() -> None:
    """Take hidden results out of renders, and a hidden source too while a result can be rendered in its place.

    Cycles and EEVEE cannot render a field, so a source that only a field stands for still renders.
    """
    scenes = [scene for scene in bpy.data.scenes if scene.get(OFFSET_KEY) or results_collections(scene)]
    present, visible = _visibility(scenes)
    for item in filter(is_result, present):
        _set_unrendered(item, item not in visible)
    for scene in scenes:
        replaced = any(is_result(item) and item in visible and _renders_in_cycles(item) for item in scene.objects)
        for item in scene.objects:
            if item.get(HIDDEN_KEY):
                _set_unrendered(item, replaced and item not in visible)


def _hide_source(scene: bpy.types.Scene, source: Iterable[bpy.types.Object]) -> None:
    for layer in scene.view_layers:
        for item in set(source).intersection(layer.objects):
            if not item.hide_get(view_layer=layer):
                item.hide_set(True, view_layer=layer)
                item[HIDDEN_KEY] = True
    match_renders_to_viewports()


def _set_unrendered(item: bpy.types.Object, unrendered: bool) -> None:
    """Change an object's render visibility only when `unrendered` changes, so that the user can override it."""
    if item.library is not None:
        return
    if not unrendered:
        if item.pop(UNRENDERED_KEY, None):
            item.hide_render = False
    elif not (item.hide_render or item.get(UNRENDERED_KEY)):
        item.hide_render = item[UNRENDERED_KEY] = True


def _renders_in_cycles(item: bpy.types.Object) -> bool:
    """Return whether a result has something to render. Fields and a dataset's cameras are meshes of bare edges."""
    has_surface = item.type == "MESH" and bool(item.data.polygons or item.modifiers)
    return (has_surface or item.type in ("VOLUME", "POINTCLOUD")) and not item.hide_render


def _visibility(scenes: list[bpy.types.Scene]) -> tuple[set[bpy.types.Object], set[bpy.types.Object]]:
    """Return the results and hidden sources in these scenes' view layers, and those of them that any layer shows.

    `Object.visible_get` would also count the local view of whichever viewport is current.
    """
    present: set[bpy.types.Object] = set()
    visible: set[bpy.types.Object] = set()

    def visit(layer: bpy.types.ViewLayer, node: bpy.types.LayerCollection, shown: bool) -> None:
        shown = shown and not (node.hide_viewport or node.collection.hide_viewport)
        for item in () if node.exclude else node.collection.objects:
            if is_result(item) or item.get(HIDDEN_KEY):
                present.add(item)
                disabled = item.hide_viewport and not item.animation_data  # keyframes may enable it on other frames
                if shown and not (disabled or item.hide_get(view_layer=layer)):
                    visible.add(item)
        for child in node.children:
            visit(layer, child, shown)

    for scene in scenes:
        for layer in scene.view_layers:
            visit(layer, layer.layer_collection, True)
    return present, visible


def _descendants(parent: bpy.types.LayerCollection) -> Iterator[bpy.types.LayerCollection]:
    for child in parent.children:
        yield child
        yield from _descendants(child)


def _width_along_x(scene: bpy.types.Scene, source: list[bpy.types.Object]) -> float:
    """Return the extent of the source objects along x, including their instances."""
    source_uids, layer = {item.session_uid for item in source}, scene.view_layers[0]
    layer.update()
    xs = [
        (instance.matrix_world @ Vector(corner)).x
        for instance in layer.depsgraph.object_instances
        if (instance.parent or instance.object).original.session_uid in source_uids and instance.object.type != "EMPTY"
        for corner in instance.object.bound_box
    ]
    return max(xs, default=0.0) - min(xs, default=0.0)

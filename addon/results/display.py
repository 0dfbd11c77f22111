"""How results are displayed: their visibility next to the source objects, and the settings that keep their colours."""

from collections.abc import Callable, Iterable, Iterator

import bpy
from mathutils import Vector

from .placing import OFFSET_KEY, is_result, results_collections

HIDDEN_KEY = "nerfsmith_hidden"  # a custom property on the objects that the Show mode hid, so it unhides no others
NON_GEOMETRY_TYPES = {"CAMERA", "LIGHT", "LIGHT_PROBE", "SPEAKER", "ARMATURE", "LATTICE"}
SIDE_BY_SIDE_SPACING = 1.15  # the results' offset, as a multiple of the source's width


def apply_show_mode(scene: bpy.types.Scene, mode: str, find_subject: Callable[[], Iterable[bpy.types.Object]]) -> None:
    """Show the source, the results, both, or both side by side.

    This changes visibility only in viewports, because a capture depends on the source's visibility in renders.
    """
    collections = results_collections(scene)
    for layer in scene.view_layers:
        layer.update()
        for item in layer.objects:
            if item.get(HIDDEN_KEY):
                item.hide_set(False, view_layer=layer)
        for child in _descendants(layer.layer_collection):
            if child.collection in collections:
                child.hide_viewport = mode == "source"
    for item in scene.objects:
        item.pop(HIDDEN_KEY, None)
    subject = find_subject()  # this must follow the unhiding, because hidden objects cannot be measured
    source = [item for item in subject if not is_result(item) and item.type not in NON_GEOMETRY_TYPES]
    if mode == "result":
        for layer in scene.view_layers:
            for item in set(source).intersection(layer.objects):
                if not item.hide_get(view_layer=layer):
                    item.hide_set(True, view_layer=layer)
                    item[HIDDEN_KEY] = True
    offset_x = SIDE_BY_SIDE_SPACING * _width_along_x(scene, source) if mode == "side_by_side" else 0.0
    scene[OFFSET_KEY] = offset = (offset_x, 0.0, 0.0)
    for collection in collections:
        for item in collection.objects:
            if is_result(item) and item.parent is None:
                item.delta_location = offset


def has_standard_colours(scene: bpy.types.Scene) -> bool:
    view = scene.view_settings
    is_standard = (view.view_transform, view.look, view.exposure, view.gamma) == ("Standard", "None", 0, 1)
    return is_standard and not view.use_curve_mapping


def use_standard_colours(scene: bpy.types.Scene) -> None:
    """Switch to the Standard view transform. Results hold display colours, which other transforms would alter again."""
    view = scene.view_settings
    view.view_transform, view.look = "Standard", "None"
    view.exposure, view.gamma, view.use_curve_mapping, scene.render.dither_intensity = 0, 1, False, 0


def exclude_from_lighting(item: bpy.types.Object) -> None:
    """Hide a result from diffuse, glossy and shadow rays, so that it does not light or shade its source."""
    item.visible_diffuse = item.visible_glossy = item.visible_shadow = False


def set_solid_colour_type(colour_type: str) -> None:
    """Make Solid shading use colour attributes or textures. By default it draws every result in plain grey."""
    for shading in viewport_shadings():
        if shading.color_type in ("MATERIAL", "VERTEX", "TEXTURE"):
            shading.color_type = colour_type  # type: ignore[assignment]


def viewport_shadings() -> list[bpy.types.View3DShading]:
    spaces = (area.spaces.active for window in bpy.context.window_manager.windows for area in window.screen.areas)
    return [space.shading for space in spaces if isinstance(space, bpy.types.SpaceView3D)]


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

"""How results appear: with their source, instead of it or beside it, and in their own colours."""

from collections.abc import Callable, Iterable, Iterator

import bpy
from mathutils import Vector

from .placing import OFFSET, is_result, results_collections

HIDDEN = "nerfsmith_hidden"  # on the objects that the switch hid, so that it reveals no others
SHAPELESS = {"CAMERA", "LIGHT", "LIGHT_PROBE", "SPEAKER", "ARMATURE", "LATTICE"}
GAP = 1.15  # from the source to the results beside it, in its widths


def show(scene: bpy.types.Scene, showing: str, find_subject: Callable[[], Iterable[bpy.types.Object]]) -> None:
    """In viewports only: a capture takes the source's visibility in renders."""
    collections = results_collections(scene)
    for layer in scene.view_layers:
        layer.update()
        for item in layer.objects:
            if item.get(HIDDEN):
                item.hide_set(False, view_layer=layer)
        for child in _descendants(layer.layer_collection):
            if child.collection in collections:
                child.hide_viewport = showing == "source"
    for item in scene.objects:
        item.pop(HIDDEN, None)
    subject = find_subject()  # only now, as hidden objects cannot be measured
    source = [item for item in subject if not is_result(item) and item.type not in SHAPELESS]
    if showing == "result":
        for layer in scene.view_layers:
            for item in set(source).intersection(layer.objects):
                if not item.hide_get(view_layer=layer):
                    item.hide_set(True, view_layer=layer)
                    item[HIDDEN] = True
    scene[OFFSET] = offset = (GAP * _width(scene, source) if showing == "side_by_side" else 0.0, 0.0, 0.0)
    for collection in collections:
        for item in collection.objects:
            if is_result(item) and item.parent is None:
                item.delta_location = offset


def has_standard_colours(scene: bpy.types.Scene) -> bool:
    view = scene.view_settings
    plain = (view.view_transform, view.look, view.exposure, view.gamma) == ("Standard", "None", 0, 1)
    return plain and not view.use_curve_mapping


def use_standard_colours(scene: bpy.types.Scene) -> None:
    """Results hold display colours, which any other transform would change a second time."""
    view = scene.view_settings
    view.view_transform, view.look = "Standard", "None"
    view.exposure, view.gamma, view.use_curve_mapping, scene.render.dither_intensity = 0, 1, False, 0


def keep_from_lighting(item: bpy.types.Object) -> None:
    """It would light and shade its source a second time."""
    item.visible_diffuse = item.visible_glossy = item.visible_shadow = False


def colour_solid_views(source: str) -> None:
    """Solid shading draws everything in one grey until it is told to use colour attributes or textures."""
    for shading in viewport_shadings():
        if shading.color_type in ("MATERIAL", "VERTEX", "TEXTURE"):
            shading.color_type = source  # type: ignore[assignment]


def viewport_shadings() -> list[bpy.types.View3DShading]:
    spaces = (area.spaces.active for window in bpy.context.window_manager.windows for area in window.screen.areas)
    return [space.shading for space in spaces if isinstance(space, bpy.types.SpaceView3D)]


def _descendants(parent: bpy.types.LayerCollection) -> Iterator[bpy.types.LayerCollection]:
    for child in parent.children:
        yield child
        yield from _descendants(child)


def _width(scene: bpy.types.Scene, source: list[bpy.types.Object]) -> float:
    """Along x, instances included."""
    shown, layer = {item.session_uid for item in source}, scene.view_layers[0]
    layer.update()
    across = [
        (instance.matrix_world @ Vector(corner)).x
        for instance in layer.depsgraph.object_instances
        if (instance.parent or instance.object).original.session_uid in shown and instance.object.type != "EMPTY"
        for corner in instance.object.bound_box
    ]
    return max(across, default=0.0) - min(across, default=0.0)

"""How results are displayed: the settings that keep their colours, and keep them from lighting their source."""

import bpy

HIDDEN_KEY = "nerfsmith_hidden"  # a custom property on the objects that the Show mode hid, so it unhides no others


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

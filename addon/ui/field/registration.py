"""Adding fields to Blender's meshes, viewports and render engines, and taking them out again."""

from typing import Any

import bpy

from ...field import engine, viewport
from ...field.objects import FieldSettings
from . import operators, panel

CLASSES = (FieldSettings, engine.Engine, *operators.CLASSES, *panel.CLASSES)
DRAWINGS: dict[Any, Any] = {"POST_VIEW": viewport.draw_fields, "POST_PIXEL": viewport.draw_status}
_handlers: list[object] = []


def register() -> None:
    for kind in CLASSES:
        bpy.utils.register_class(kind)
    bpy.types.Mesh.nerfsmith_field = bpy.props.PointerProperty(type=FieldSettings)
    for standard in engine.standard_panels():
        standard.COMPAT_ENGINES.add(engine.ENGINE)
    for moment, draw in DRAWINGS.items():
        _handlers.append(bpy.types.SpaceView3D.draw_handler_add(draw, (), "WINDOW", moment))


def unregister() -> None:
    while _handlers:
        bpy.types.SpaceView3D.draw_handler_remove(_handlers.pop(), "WINDOW")
    for standard in engine.standard_panels():
        standard.COMPAT_ENGINES.discard(engine.ENGINE)
    del bpy.types.Mesh.nerfsmith_field
    for kind in reversed(CLASSES):
        bpy.utils.unregister_class(kind)

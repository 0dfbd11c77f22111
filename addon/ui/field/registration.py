"""Registration of the Field panel, the field settings on meshes, the draw handlers and the render engine."""

from typing import Any

import bpy

from ...field import engine, viewport
from ...field.objects import FieldSettings
from . import operators, panel

CLASSES = (FieldSettings, engine.Engine, *operators.CLASSES, *panel.CLASSES)
DRAW_CALLBACKS: dict[Any, Any] = {"POST_VIEW": viewport.draw_fields, "POST_PIXEL": viewport.draw_status}
_draw_handlers: list[object] = []


def register() -> None:
    for cls in CLASSES:
        bpy.utils.register_class(cls)
    bpy.types.Mesh.nerfsmith_field = bpy.props.PointerProperty(type=FieldSettings)
    for builtin in engine.builtin_panels():
        builtin.COMPAT_ENGINES.add(engine.ENGINE)
    for draw_type, draw in DRAW_CALLBACKS.items():
        _draw_handlers.append(bpy.types.SpaceView3D.draw_handler_add(draw, (), "WINDOW", draw_type))


def unregister() -> None:
    while _draw_handlers:
        bpy.types.SpaceView3D.draw_handler_remove(_draw_handlers.pop(), "WINDOW")
    for builtin in engine.builtin_panels():
        builtin.COMPAT_ENGINES.discard(engine.ENGINE)
    del bpy.types.Mesh.nerfsmith_field
    for cls in reversed(CLASSES):
        bpy.utils.unregister_class(cls)

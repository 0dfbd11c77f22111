"""The rig, drawn over the viewport. It adds nothing to the scene."""

from typing import Any

import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader

from ....datasets.errors import UserError
from ...capture.preview import Preview, preview_of
from ..properties import settings_of
from ..step_panel import StepPanel

COLOURS = {"train": (0.36, 0.71, 0.92, 0.8), "val": (0.48, 0.8, 0.48, 0.9), "test": (0.95, 0.64, 0.33, 0.9)}
CHANGES = (
    bpy.app.handlers.depsgraph_update_post,
    bpy.app.handlers.frame_change_post,
    bpy.app.handlers.load_post,
    bpy.app.handlers.undo_post,
    bpy.app.handlers.redo_post,
)

_previews: dict[Any, Preview | None] = {}  # by scene and settings, until the scene changes
_handles: list[Any] = []


def current_preview(context: Any) -> Preview | None:
    """None if there is nothing to show. Capturing would say why."""
    try:
        settings = settings_of(context.scene).for_capture()
        key = context.scene.session_uid, context.view_layer.name, settings
        if key not in _previews:
            _previews.clear()
            _previews[key] = None
            _previews[key] = preview_of(context.scene, context.view_layer.depsgraph, settings)
    except UserError:
        return None
    return _previews[key]


@bpy.app.handlers.persistent
def _forget(*_: object) -> None:
    _previews.clear()


def _draw() -> None:
    context: Any = bpy.context
    sidebar = next(region for region in context.area.regions if region.type == "UI")
    tab_is_open = context.space_data.show_region_ui and sidebar.active_panel_category == StepPanel.bl_category
    wanted = tab_is_open and settings_of(context.scene).show_rig and context.space_data.overlay.show_overlays
    if not wanted or (preview := current_preview(context)) is None:
        return
    shader = gpu.shader.from_builtin("POLYLINE_UNIFORM_COLOR")
    shader.uniform_float("viewportSize", gpu.state.viewport_get()[2:])
    shader.uniform_float("lineWidth", context.preferences.system.ui_scale)
    gpu.state.blend_set("ALPHA")
    gpu.state.depth_test_set("LESS_EQUAL")
    for split, ends in preview.lines.items():
        shader.uniform_float("color", COLOURS[split])
        positions: Any = np.ascontiguousarray(ends, np.float32)
        batch_for_shader(shader, "LINES", {"pos": positions}).draw(shader)
    gpu.state.depth_test_set("NONE")
    gpu.state.blend_set("NONE")


def register() -> None:
    _handles.append(bpy.types.SpaceView3D.draw_handler_add(_draw, (), "WINDOW", "POST_VIEW"))
    for handlers in CHANGES:
        handlers.append(_forget)


def unregister() -> None:
    for handlers in CHANGES:
        handlers.remove(_forget)
    bpy.types.SpaceView3D.draw_handler_remove(_handles.pop(), "WINDOW")
    _forget()

"""The viewport overlay that previews the camera rig. It adds nothing to the scene."""

from typing import Any

import bpy
import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader

from ....datasets.errors import UserError
from ...capture.preview import Preview, rig_preview
from ..properties import settings_of
from ..step_panel import StepPanel

SPLIT_COLOURS = {"train": (0.36, 0.71, 0.92, 0.8), "val": (0.48, 0.8, 0.48, 0.9), "test": (0.95, 0.64, 0.33, 0.9)}
# The handler lists of the events that make a cached preview stale.
INVALIDATING_HANDLERS = (
    bpy.app.handlers.depsgraph_update_post,
    bpy.app.handlers.frame_change_post,
    bpy.app.handlers.load_post,
    bpy.app.handlers.undo_post,
    bpy.app.handlers.redo_post,
)

_cache: dict[Any, Preview | None] = {}  # keyed by scene, view layer and settings, and cleared on any scene change
_draw_handlers: list[Any] = []


def current_preview(context: Any) -> Preview | None:
    """Return the cached rig preview, or None if the scene cannot be captured. Capturing reports the reason."""
    try:
        settings = settings_of(context.scene).to_capture_settings()
        key = context.scene.session_uid, context.view_layer.name, settings
        if key not in _cache:
            _cache.clear()
            _cache[key] = None  # this stays if the next line raises, so that a failure is cached too
            _cache[key] = rig_preview(context.scene, context.view_layer.depsgraph, settings)
    except UserError:
        return None
    return _cache[key]


@bpy.app.handlers.persistent
def _clear_cache(*_: object) -> None:
    _cache.clear()


def _draw() -> None:
    context: Any = bpy.context
    sidebar = next(region for region in context.area.regions if region.type == "UI")
    tab_is_open = context.space_data.show_region_ui and sidebar.active_panel_category == StepPanel.bl_category
    visible = tab_is_open and settings_of(context.scene).show_rig and context.space_data.overlay.show_overlays
    if not visible or (preview := current_preview(context)) is None:
        return
    shader = gpu.shader.from_builtin("POLYLINE_UNIFORM_COLOR")
    shader.uniform_float("viewportSize", gpu.state.viewport_get()[2:])
    shader.uniform_float("lineWidth", context.preferences.system.ui_scale)
    gpu.state.blend_set("ALPHA")
    gpu.state.depth_test_set("LESS_EQUAL")
    for split, endpoints in preview.lines.items():
        shader.uniform_float("color", SPLIT_COLOURS[split])
        positions: Any = np.ascontiguousarray(endpoints, np.float32)
        batch_for_shader(shader, "LINES", {"pos": positions}).draw(shader)
    gpu.state.depth_test_set("NONE")
    gpu.state.blend_set("NONE")


def register() -> None:
    _draw_handlers.append(bpy.types.SpaceView3D.draw_handler_add(_draw, (), "WINDOW", "POST_VIEW"))
    for handlers in INVALIDATING_HANDLERS:
        handlers.append(_clear_cache)


def unregister() -> None:
    for handlers in INVALIDATING_HANDLERS:
        handlers.remove(_clear_cache)
    bpy.types.SpaceView3D.draw_handler_remove(_draw_handlers.pop(), "WINDOW")
    _clear_cache()

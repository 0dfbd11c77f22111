"""Showing fields in the 3D viewports. A draw handler records each viewport's camera, and a timer fetches the frames."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import blf
import bpy
import numpy as np

from ...datasets.cameras import Camera, similarity_from
from ..activity import activity, redraw, viewport_regions
from ..results.placing import is_result
from ..ui.properties import settings_of
from .drawing import GpuFrame
from .objects import field_to_world, fields_among, settings_of_field
from .progressive import ProgressiveRender
from .projection import viewport_camera, viewport_request

MAX_PIXELS = 2_600_000  # loading a larger frame would stall Blender's interface
FAST_POLL_SECONDS, IDLE_POLL_SECONDS = 0.005, 0.1

Key = tuple[int, int]  # the region's address and the object's session id
renders: dict[Key, ProgressiveRender] = {}
_gpu_frames: dict[Key, GpuFrame] = {}


def update_renders(region: int, camera: Camera, items: list[bpy.types.Object]) -> dict[Key, bpy.types.Object]:
    """Point a region's progressive renders at these fields, and discard its other renders.

    `region` is the region's address, and `camera` is in world coordinates. The fields are returned from back to front.
    """
    camera = camera.downscaled(math.ceil(math.sqrt(camera.width * camera.height / MAX_PIXELS)))
    device, fields = settings_of(bpy.context.scene).device, {}
    for item in sorted(items, key=lambda item: -float(field_to_world(item)[:3, 3] @ camera.forward)):
        key = region, item.session_uid
        out = Path("view-{}-{}.npy".format(*key))
        if request := viewport_request(item, _move_outside_field(item, camera), out, device):
            renders.setdefault(key, ProgressiveRender(request)).set_request(request)
            renders[key].send_next()
            fields[key] = item
    _discard([key for key in renders if key[0] == region and key not in fields])
    if any(renders[key].expects_frame_soon for key in fields) and bpy.app.timers.is_registered(fetch_frames):
        bpy.app.timers.unregister(fetch_frames)  # its next call may be far off, so restart it
    if fields and not bpy.app.timers.is_registered(fetch_frames):
        bpy.app.timers.register(fetch_frames)
    return fields


def fetch_frames() -> float | None:
    """Collect finished frames and request the next ones.

    This is a timer callback. It returns the seconds until its next call, or None when no viewport shows a field.
    """
    regions = {region.as_pointer(): region for region in viewport_regions("WINDOW")}
    _discard([key for key in renders if key[0] not in regions])
    for (region, _), render in renders.items():
        has_update = render.receive()
        render.send_next()
        failure_changed, render.reported_failure = render.reported_failure is not render.failure, render.failure
        if has_update or failure_changed:
            regions[region].tag_redraw()
        if failure_changed or (activity.backend and activity.backend.seems_stuck):
            redraw("UI")
    if not renders:
        return None
    return FAST_POLL_SECONDS if any(render.expects_frame_soon for render in renders.values()) else IDLE_POLL_SECONDS


def renders_of(item: bpy.types.Object) -> list[ProgressiveRender]:
    return [render for (_, uid), render in renders.items() if uid == item.session_uid]


def _status_text(render: ProgressiveRender) -> str:
    if render.failure:
        return "The field cannot be shown. The nerfsmith tab of the sidebar says why"
    return "" if render.latest else "Loading the field"


def close() -> None:
    """Discard all renders and stop the timer."""
    _discard(list(renders))
    if bpy.app.timers.is_registered(fetch_frames):
        bpy.app.timers.unregister(fetch_frames)


def draw_fields() -> None:
    """Draw the visible fields in the current viewport. This is a POST_VIEW draw handler."""
    context: Any = bpy.context
    space, region, view = context.space_data, context.region, context.region_data
    items = [item for item in fields_among(context.view_layer.objects) if item.visible_get(viewport=space)]
    if view.view_perspective == "CAMERA" and space.camera and is_result(space.camera):
        items = []  # an imported view's camera shows its own background image
    if not items and not renders:
        return
    for key, item in update_renders(region.as_pointer(), viewport_camera(region, view), items).items():
        if latest := renders[key].latest:
            if key not in _gpu_frames or _gpu_frames[key].frame is not latest.frame:
                _gpu_frames[key] = GpuFrame(latest.sent.request, latest.frame)
            _gpu_frames[key].draw(np.array(view.perspective_matrix) @ field_to_world(item))


def draw_status() -> None:
    """Draw a line of text while a field is loading or has failed. This is a POST_PIXEL draw handler."""
    region, scale = bpy.context.region, bpy.context.preferences.system.ui_scale
    statuses = (_status_text(render) for (address, _), render in renders.items() if address == region.as_pointer())
    if text := max(statuses, default=""):
        blf.size(0, 13 * scale)
        blf.color(0, 1, 1, 1, 0.9)
        blf.position(0, (region.width - blf.dimensions(0, text)[0]) / 2, 30 * scale, 0)
        blf.draw(0, text)


def _move_outside_field(item: bpy.types.Object, camera: Camera) -> Camera:
    """Move an orthographic camera along its axis until the whole field is in front of it.

    An orthographic viewport also shows what is behind its camera, but the backend renders only what is in front.
    """
    if not camera.orthographic:
        return camera
    to_world = field_to_world(item)
    clearance = 2 * np.abs(camera.forward @ to_world[:3, :3]) @ settings_of_field(item).half_size
    shift = ((to_world[:3, 3] - camera.position) @ camera.forward - clearance) * camera.forward
    return replace(camera, camera_to_world=similarity_from(1, shift) @ camera.camera_to_world)


def _discard(keys: list[Key]) -> None:
    for key in keys:
        renders.pop(key).cancel()
        _gpu_frames.pop(key, None)

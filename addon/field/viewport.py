"""Fields in the 3D viewports. Drawing notes what each viewport sees, and a timer fetches the frames."""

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
from .objects import field_to_world, fields_among, settings_of_field
from .painting import Picture
from .projection import look_at_field, viewport_camera
from .watch import Watch

MOST_PIXELS = 2_600_000  # a larger frame would hold Blender up as it is loaded
HURRIED_SECONDS, IDLE_SECONDS = 0.005, 0.1

Key = tuple[int, int]  # the region's address and the object's session id
watches: dict[Key, Watch] = {}
_pictures: dict[Key, Picture] = {}


def watch_fields(region: int, camera: Camera, items: list[bpy.types.Object]) -> dict[Key, bpy.types.Object]:
    """Aim a region's watches at these fields and no others. Returns the fields from back to front."""
    camera = camera.downscaled(math.ceil(math.sqrt(camera.width * camera.height / MOST_PIXELS)))
    device, watched = settings_of(bpy.context.scene).device, {}
    for item in sorted(items, key=lambda item: -float(field_to_world(item)[:3, 3] @ camera.forward)):
        key = region, item.session_uid
        if look := look_at_field(item, _clear_of(item, camera), Path("view-{}-{}.npy".format(*key)), device):
            watches.setdefault(key, Watch(look)).aim(look)
            watches[key].ask()
            watched[key] = item
    _forget([key for key in watches if key[0] == region and key not in watched])
    if any(watches[key].in_a_hurry for key in watched) and bpy.app.timers.is_registered(fetch):
        bpy.app.timers.unregister(fetch)  # it may be in a long sleep
    if watched and not bpy.app.timers.is_registered(fetch):
        bpy.app.timers.register(fetch)
    return watched


def fetch() -> float | None:
    """The timer. Returns the seconds until it is next due."""
    regions = {region.as_pointer(): region for region in viewport_regions("WINDOW")}
    _forget([key for key in watches if key[0] not in regions])
    for (region, _), watch in watches.items():
        news = watch.receive()
        watch.ask()
        changed, watch.drawn_fault = watch.drawn_fault is not watch.fault, watch.fault
        if news or changed:
            regions[region].tag_redraw()
        if changed or (activity.backend and activity.backend.seems_stuck):
            redraw("UI")
    if not watches:
        return None
    return HURRIED_SECONDS if any(watch.in_a_hurry for watch in watches.values()) else IDLE_SECONDS


def watches_of(item: bpy.types.Object) -> list[Watch]:
    return [watch for (_, uid), watch in watches.items() if uid == item.session_uid]


def _status_of(watch: Watch) -> str:
    if watch.fault:
        return "The field cannot be shown. The nerfsmith tab of the sidebar says why"
    return "" if watch.shown else "Loading the field"


def close() -> None:
    _forget(list(watches))
    if bpy.app.timers.is_registered(fetch):
        bpy.app.timers.unregister(fetch)


def draw_fields() -> None:
    context: Any = bpy.context
    space, region, view = context.space_data, context.region, context.region_data
    items = [item for item in fields_among(context.view_layer.objects) if item.visible_get(viewport=space)]
    if view.view_perspective == "CAMERA" and space.camera and is_result(space.camera):
        items = []  # a novel view has a picture of its own
    if not items and not watches:
        return
    for key, item in watch_fields(region.as_pointer(), viewport_camera(region, view), items).items():
        if shown := watches[key].shown:
            if key not in _pictures or _pictures[key].frame is not shown.frame:
                _pictures[key] = Picture(shown.asked.look, shown.frame)
            _pictures[key].draw(np.array(view.perspective_matrix) @ field_to_world(item))


def draw_status() -> None:
    region, scale = bpy.context.region, bpy.context.preferences.system.ui_scale
    statuses = (_status_of(watch) for (address, _), watch in watches.items() if address == region.as_pointer())
    if text := max(statuses, default=""):
        blf.size(0, 13 * scale)
        blf.color(0, 1, 1, 1, 0.9)
        blf.position(0, (region.width - blf.dimensions(0, text)[0]) / 2, 30 * scale, 0)
        blf.draw(0, text)


def _clear_of(item: bpy.types.Object, camera: Camera) -> Camera:
    """An orthographic viewport also sees what is behind its camera, so that is stood before the field."""
    if not camera.orthographic:
        return camera
    to_world = field_to_world(item)
    reach = 2 * np.abs(camera.forward @ to_world[:3, :3]) @ settings_of_field(item).half_size
    shift = ((to_world[:3, 3] - camera.position) @ camera.forward - reach) * camera.forward
    return replace(camera, camera_to_world=similarity_from(1, shift) @ camera.camera_to_world)


def _forget(keys: list[Key]) -> None:
    for key in keys:
        watches.pop(key).drop()
        _pictures.pop(key, None)

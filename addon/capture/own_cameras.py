"""Capturing from the scene's own cameras: several static ones, or one that is animated along a path."""

import math

import bpy
import numpy as np

from ...backend.config.capture import MAX_VIEWS, CaptureSettings, require_size
from ...datasets.cameras import Array, Camera
from ...datasets.errors import UserError
from ..cameras import camera_from_object, scene_resolution
from ..results.placing import is_result

HELD_OUT_EVERY = 8  # the convention for LLFF datasets


def image_shape(scene: bpy.types.Scene, settings: CaptureSettings) -> tuple[int, int, tuple[float, float]]:
    """Return the width, height and pixel aspect. A resolution given in `settings` has square pixels."""
    if settings.size is not None:
        return *settings.size, (1.0, 1.0)
    require_size("The scene's resolution", *scene_resolution(scene))
    return *scene_resolution(scene), (scene.render.pixel_aspect_x, scene.render.pixel_aspect_y)


def chosen_cameras(scene: bpy.types.Scene, settings: CaptureSettings) -> list[bpy.types.Object]:
    """Return the named camera objects. The default is the active camera for a path, and otherwise all cameras."""
    available = {item.name: item for item in scene.objects if item.type == "CAMERA" and not is_result(item)}
    names = list(dict.fromkeys(settings.cameras))
    if not names:
        active = [scene.camera.name] if scene.camera and scene.camera.name in available else []
        names = active if settings.layout == "path" else sorted(available)
    if not names:
        raise UserError("The scene has no camera to capture from.", "Add or choose one, or use another rig.")
    for name in names:
        if name not in available:
            raise UserError(f"The scene has no camera named {name!r}.", "Check the name.")
    _require_view_limit(len(names), "Choose fewer cameras.")
    return [available[name] for name in names]


def static_cameras(scene: bpy.types.Scene, settings: CaptureSettings) -> list[Camera]:
    return [_evaluated_camera(item, scene, settings) for item in _unhide_chosen_cameras(scene, settings)]


def path_frames(scene: bpy.types.Scene, settings: CaptureSettings) -> Array:
    if not settings.frame_step:
        return np.linspace(scene.frame_start, scene.frame_end, sum(settings.counts.values()))
    frames = np.arange(scene.frame_start, scene.frame_end + 1.0, settings.frame_step)
    _require_view_limit(len(frames), "Use a larger frame step.")
    return frames


def path_cameras(scene: bpy.types.Scene, settings: CaptureSettings) -> list[Camera]:
    """Sample the animated camera over the frame range, dropping repeated poses. The current frame is restored."""
    (item,) = _unhide_chosen_cameras(scene, settings)
    current, subframe, frames = scene.frame_current, scene.frame_subframe, path_frames(scene, settings)

    def camera_at(frame: float) -> Camera:
        scene.frame_set(math.floor(frame), subframe=frame % 1)
        return _evaluated_camera(item, scene, settings)

    # A closed loop ends at its first pose, so its last frame is left out.
    if not settings.frame_step and _first_with_same_pose([camera_at(frames[0]), camera_at(frames[-1])]) == [0, 0]:
        frames = np.linspace(frames[0], frames[-1], len(frames), endpoint=False)
    cameras = [camera_at(frame) for frame in frames]
    scene.frame_set(current, subframe=subframe)
    distinct = [cameras[number] for number in sorted(set(_first_with_same_pose(cameras)))]
    if len(distinct) == 1 < len(cameras):
        raise UserError(
            f"The camera {item.name!r} does not move between frames {scene.frame_start} and {scene.frame_end}.",
            "Animate it, or use another rig.",
        )
    return distinct


def assign_splits(cameras: list[Camera], counts: dict[str, int]) -> dict[str, list[Camera]]:
    """Divide cameras among the splits, spacing the held-out ones evenly through the list.

    Cameras with the same pose all go to training, so that no held-out pose is also trained on.
    """
    firsts = _first_with_same_pose(cameras)
    pose_counts = np.bincount(firsts)
    eligible = [number for number, first in enumerate(firsts) if pose_counts[first] == 1]
    sizes = split_sizes(len(cameras), len(eligible), counts)
    held_out = _evenly_spaced(eligible, sizes["val"] + sizes["test"])
    val = set(_evenly_spaced(held_out, sizes["val"]))
    splits = {"train": set(range(len(cameras))) - set(held_out), "val": val, "test": set(held_out) - val}
    return {split: [cameras[number] for number in sorted(numbers)] for split, numbers in splits.items() if numbers}


def split_sizes(total: int, eligible: int, counts: dict[str, int]) -> dict[str, int]:
    """Return the size of each split for `total` views, of which at most `eligible` may be held out.

    The sizes are `counts` if those add up to `total`. Otherwise one view in eight is held out, up to `counts`.
    """
    held_out = min(eligible, total - counts["train"] if total == sum(counts.values()) else total // HELD_OUT_EVERY)
    val = min(counts["val"], max(held_out // 2, held_out - counts["test"]))
    test = min(counts["test"], held_out - val)
    return {"train": total - val - test, "val": val, "test": test}


def _unhide_chosen_cameras(scene: bpy.types.Scene, settings: CaptureSettings) -> list[bpy.types.Object]:
    """Unhide and return the chosen cameras. Blender does not evaluate a hidden camera's animation or constraints."""
    items = chosen_cameras(scene, settings)
    for item in items:
        item.hide_viewport = False
        if scene.collection not in item.users_collection:
            scene.collection.objects.link(item)
    return items


def _evaluated_camera(item: bpy.types.Object, scene: bpy.types.Scene, settings: CaptureSettings) -> Camera:
    camera = camera_from_object(item, bpy.context.evaluated_depsgraph_get(), *image_shape(scene, settings))
    if camera.orthographic and settings.formats:
        raise UserError(
            f"The camera {item.name!r} is orthographic, which {settings.formats[0]} cannot hold.",
            "Make it perspective, or leave out the camera or the format.",
        )
    return camera


def _require_view_limit(count: int, advice: str) -> None:
    if count > MAX_VIEWS:
        raise UserError(f"That makes {count} views, and the limit is {MAX_VIEWS}.", advice)


def _first_with_same_pose(cameras: list[Camera]) -> list[int]:
    """Return, for each camera, the index of the first camera with the same pose to within single precision."""
    poses = np.array([camera.camera_to_world[:3] for camera in cameras])
    poses[..., 3] /= np.abs(poses[..., 3]).max() or 1
    rows = poses.reshape(len(cameras), -1)
    return [int((np.abs(rows[: number + 1] - row).max(1) < 1e-5).argmax()) for number, row in enumerate(rows)]


def _evenly_spaced(numbers: list[int], count: int) -> list[int]:
    return [numbers[(2 * step + 1) * len(numbers) // (2 * count)] for step in range(count)]

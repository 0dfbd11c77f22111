"""Views from the scene's own cameras: several that stand still, or one that is animated."""

import math

import bpy
import numpy as np

from ...backend.config.capture import MAX_VIEWS, CaptureSettings, require_size
from ...datasets.cameras import Array, Camera
from ...datasets.errors import UserError
from ..cameras import camera_of, scene_size
from ..results.placing import is_result

HELD_OUT_EVERY = 8  # as LLFF has it


def image_shape(scene: bpy.types.Scene, settings: CaptureSettings) -> tuple[int, int, tuple[float, float]]:
    """Width, height and pixel aspect. A size that is given has square pixels."""
    if settings.size is not None:
        return *settings.size, (1.0, 1.0)
    require_size("The scene's resolution", *scene_size(scene))
    return *scene_size(scene), (scene.render.pixel_aspect_x, scene.render.pixel_aspect_y)


def chosen_cameras(scene: bpy.types.Scene, settings: CaptureSettings) -> list[bpy.types.Object]:
    available = {item.name: item for item in scene.objects if item.type == "CAMERA" and not is_result(item)}
    names = list(dict.fromkeys(settings.cameras))
    if not names:
        active = [scene.camera.name] if scene.camera and scene.camera.name in available else []
        names = active if settings.layout == "path" else sorted(available)
    if not names:
        raise UserError("The scene has no camera to capture from. Add or choose one, or use another rig.")
    for name in names:
        if name not in available:
            raise UserError(f"The scene has no camera named {name!r}. Check the name.")
    _require_few(len(names), "Choose fewer cameras")
    return [available[name] for name in names]


def standing_views(scene: bpy.types.Scene, settings: CaptureSettings) -> list[Camera]:
    return [_view(item, scene, settings) for item in _evaluable(scene, settings)]


def path_frames(scene: bpy.types.Scene, settings: CaptureSettings) -> Array:
    if not settings.frame_step:
        return np.linspace(scene.frame_start, scene.frame_end, sum(settings.counts.values()))
    frames = np.arange(scene.frame_start, scene.frame_end + 1.0, settings.frame_step)
    _require_few(len(frames), "Use a larger frame step")
    return frames


def path_views(scene: bpy.types.Scene, settings: CaptureSettings) -> list[Camera]:
    """Plays the animation, then returns to the frame that it found. Where the camera rests, one view is enough."""
    (item,) = _evaluable(scene, settings)
    current, subframe, frames = scene.frame_current, scene.frame_subframe, path_frames(scene, settings)

    def view_at(frame: float) -> Camera:
        scene.frame_set(math.floor(frame), subframe=frame % 1)
        return _view(item, scene, settings)

    if not settings.frame_step and _first_with_same_pose([view_at(frames[0]), view_at(frames[-1])]) == [0, 0]:
        frames = np.linspace(frames[0], frames[-1], len(frames), endpoint=False)  # a loop ends where it began
    views = [view_at(frame) for frame in frames]
    scene.frame_set(current, subframe=subframe)
    distinct = [views[number] for number in sorted(set(_first_with_same_pose(views)))]
    if len(distinct) == 1 < len(views):
        raise UserError(
            f"The camera {item.name!r} does not move between frames {scene.frame_start} and {scene.frame_end}. "
            "Animate it, or use another rig."
        )
    return distinct


def deal(views: list[Camera], counts: dict[str, int]) -> dict[str, list[Camera]]:
    """Share views among the splits, each spread over them all. Views that share a pose are all trained on."""
    firsts = _first_with_same_pose(views)
    sharers = np.bincount(firsts)
    free = [number for number, first in enumerate(firsts) if sharers[first] == 1]
    sizes = split_sizes(len(views), len(free), counts)
    held_out = _spread(free, sizes["val"] + sizes["test"])
    val = set(_spread(held_out, sizes["val"]))
    splits = {"train": set(range(len(views))) - set(held_out), "val": val, "test": set(held_out) - val}
    return {split: [views[number] for number in sorted(numbers)] for split, numbers in splits.items() if numbers}


def split_sizes(views: int, free: int, counts: dict[str, int]) -> dict[str, int]:
    """`counts`, if they add up to the views. Otherwise one in eight is held out, up to those counts and to `free`."""
    spare = min(free, views - counts["train"] if views == sum(counts.values()) else views // HELD_OUT_EVERY)
    val = min(counts["val"], max(spare // 2, spare - counts["test"]))
    test = min(counts["test"], spare - val)
    return {"train": views - val - test, "val": val, "test": test}


def _evaluable(scene: bpy.types.Scene, settings: CaptureSettings) -> list[bpy.types.Object]:
    """Blender leaves a hidden camera's animation and constraints unevaluated, so these are shown."""
    items = chosen_cameras(scene, settings)
    for item in items:
        item.hide_viewport = False
        if scene.collection not in item.users_collection:
            scene.collection.objects.link(item)
    return items


def _view(item: bpy.types.Object, scene: bpy.types.Scene, settings: CaptureSettings) -> Camera:
    camera = camera_of(item, bpy.context.evaluated_depsgraph_get(), *image_shape(scene, settings))
    if camera.orthographic and settings.formats:
        raise UserError(
            f"The camera {item.name!r} is orthographic, which {settings.formats[0]} cannot hold. "
            "Make it perspective, or leave out the camera or the format."
        )
    return camera


def _require_few(count: int, advice: str) -> None:
    if count > MAX_VIEWS:
        raise UserError(f"That makes {count} views, and the limit is {MAX_VIEWS}. {advice}.")


def _first_with_same_pose(views: list[Camera]) -> list[int]:
    """For each view, the first one that stands and looks as it does, to Blender's single precision."""
    poses = np.array([view.camera_to_world[:3] for view in views])
    poses[..., 3] /= np.abs(poses[..., 3]).max() or 1
    rows = poses.reshape(len(views), -1)
    return [int((np.abs(rows[: number + 1] - row).max(1) < 1e-5).argmax()) for number, row in enumerate(rows)]


def _spread(numbers: list[int], count: int) -> list[int]:
    return [numbers[(2 * step + 1) * len(numbers) // (2 * count)] for step in range(count)]

"""Rendering the image of a `Camera` exactly, whatever the scene's own output settings are."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...backend.config.capture import CaptureSettings
from ...datasets.cameras import Array, Camera, scale_of
from ...datasets.errors import UserError
from ...datasets.files import atomic_write
from ..cameras import set_camera_intrinsics, set_camera_pose
from .engines import use_engine
from .png import is_complete_png, strip_text_chunks

CLIP_START, CLIP_END = 0.01, 1000.0  # in dataset units, in which the subject is under 3 wide
SRGB_DISPLAYS = ("sRGB", "sRGB - Display")  # the names in Blender's own colour configuration and in those of ACES


def prepare_render(scene: bpy.types.Scene, settings: CaptureSettings) -> None:
    """Override the scene's camera and output settings.

    Its materials, lights, light paths and view transform are left as they are.
    """
    scene.animation_data_clear()  # keyframes would override the settings below
    scene.timeline_markers.clear()  # a marker bound to a camera overrides scene.camera
    for layer in scene.view_layers:
        layer.use = layer == bpy.context.view_layer
        layer.samples = 0

    # A new camera has no depth of field, constraints or animation, and no light follows it.
    scene.camera = bpy.data.objects.new("Capture", bpy.data.cameras.new("Capture"))
    scene.collection.objects.link(scene.camera)

    render = scene.render
    render.resolution_x = render.resolution_y = 4  # `set_render_camera` sets the real size
    render.resolution_percentage = 100
    render.use_border = render.use_crop_to_border = False
    render.use_motion_blur = render.use_multiview = render.use_stamp = False
    render.use_compositing = render.use_sequencer = False
    render.film_transparent = settings.background == "transparent"
    render.dither_intensity = 0
    render.threads_mode = "AUTO"
    render.use_persistent_data = True
    use_engine(scene, settings.engine, settings.denoise)

    image = render.image_settings
    if bpy.app.version >= (5, 0, 0):
        image.media_type = "IMAGE"
    image.file_format, image.color_mode, image.color_depth = "PNG", "RGBA", "8"
    image.color_management = "FOLLOW_SCENE"
    image.compression = 15


def use_srgb_display(scene: Any) -> bool:
    """Encode images as sRGB, which every trainer assumes. Return whether the scene had another display."""
    display, view = scene.display_settings, scene.view_settings
    if display.display_device in SRGB_DISPLAYS:
        return False
    transform, look = view.view_transform, view.look
    if not _choose(display, "display_device", *SRGB_DISPLAYS):
        raise UserError(
            f"The scene's display is {display.display_device}, and its colour configuration has no sRGB display.",
            "Start Blender without the OCIO environment variable.",
        )
    # An HDR view is named after its standard one, as in "AgX - HDR 1000 nits".
    _choose(view, "view_transform", transform, transform.partition(" - ")[0], "Standard")
    _choose(view, "look", look)
    return True


def _choose(owner: Any, name: str, *choices: str) -> bool:
    """Set a menu to the first of `choices` that it offers, and return whether it offers any."""
    for choice in choices:
        with suppress(TypeError):
            setattr(owner, name, choice)
            return True
    return False


def colour_management(scene: bpy.types.Scene) -> dict[str, Any]:
    view = {name: getattr(scene.view_settings, name) for name in ("view_transform", "look", "exposure", "gamma")}
    return {"display": scene.display_settings.display_device, **view, "curves": scene.view_settings.use_curve_mapping}


def set_render_camera(scene: Any, camera: Camera, dataset_to_scene: Array) -> None:
    """Give the next render the pose, intrinsics and resolution of `camera`, which is in dataset coordinates."""
    render, scale, in_scene = scene.render, scale_of(dataset_to_scene), camera.transformed(dataset_to_scene)
    render.resolution_x, render.resolution_y = camera.width, camera.height
    aspect = camera.focal_y / camera.focal_x
    render.pixel_aspect_x, render.pixel_aspect_y = max(aspect, 1), max(1 / aspect, 1)
    set_camera_intrinsics(scene.camera.data, in_scene)
    set_camera_pose(scene.camera, in_scene)
    scene.camera.data.clip_start, scene.camera.data.clip_end = CLIP_START * scale, CLIP_END * scale


def render_to_temp_file(scene: bpy.types.Scene, suffix: str) -> Path:
    """Render and return the path of the file, which the next render overwrites."""
    path = Path(bpy.app.tempdir, "render" + suffix)
    # With persistent data, Cycles notices changes to `scene.cycles` only after a built-in property is also set.
    # update_tag() would work too, but it makes Cycles rebuild the geometry.
    scene.render.dither_intensity = 0
    try:
        bpy.ops.render.render()
        next(image for image in bpy.data.images if image.type == "RENDER_RESULT").save_render(str(path), scene=scene)
    except RuntimeError as error:
        raise UserError(f"Blender could not render: {str(error).strip().removeprefix('Error: ')}") from error
    return path


def render_image(scene: bpy.types.Scene, path: Path) -> None:
    """Render a PNG to `path`. Python writes the final file, because Blender does not report every failed write."""
    rendered = render_to_temp_file(scene, ".png")
    if not is_complete_png(rendered):
        raise UserError(f"Blender could not write all of {rendered}.", "Free some space on that disk.")
    with atomic_write(path) as temp_path:
        temp_path.write_bytes(strip_text_chunks(rendered.read_bytes()))


def read_image(path: Path) -> np.ndarray:
    """Return an 8-bit image's stored values as RGBA [h, w, 4], with the top row first."""
    image: Any = bpy.data.images.load(str(path))
    pixels = np.empty((image.size[1], image.size[0], 4), np.float32)
    image.pixels.foreach_get(pixels.ravel())
    bpy.data.images.remove(image)
    return np.rint(pixels[::-1] * 255).astype(np.uint8)

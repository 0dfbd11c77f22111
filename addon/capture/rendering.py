"""Rendering exactly what a camera describes, whatever the scene's own output settings were."""

from pathlib import Path

import bpy

from ...backend.capture_settings import CaptureSettings
from ...datasets.errors import UserError
from ...datasets.files import replacing


def prepare_render(scene: bpy.types.Scene, settings: CaptureSettings) -> None:
    """Materials, lights, light paths and the view transform stay the scene's own."""
    scene.animation_data_clear()  # a keyframe would put any setting below back
    scene.timeline_markers.clear()  # a marker bound to a camera overrides scene.camera
    for layer in scene.view_layers:
        layer.use = layer == bpy.context.view_layer
        layer.samples = 0

    render = scene.render
    render.engine = "CYCLES"  # type: ignore[assignment]
    render.resolution_x, render.resolution_y = settings.size
    render.resolution_percentage = 100
    render.pixel_aspect_x = render.pixel_aspect_y = 1
    render.use_border = render.use_motion_blur = render.use_multiview = render.use_stamp = False
    render.use_compositing = render.use_sequencer = False
    render.film_transparent = True
    render.dither_intensity = 0
    render.threads_mode = "AUTO"
    render.use_persistent_data = True

    cycles = scene.cycles
    cycles.time_limit = 0
    cycles.use_denoising = settings.denoise
    cycles.pixel_filter_type, cycles.filter_width = "BLACKMAN_HARRIS", 1.5
    cycles.use_camera_cull = cycles.use_distance_cull = False

    image = render.image_settings
    if bpy.app.version >= (5, 0, 0):
        image.media_type = "IMAGE"
    image.file_format, image.color_mode, image.color_depth = "PNG", "RGBA", "8"
    image.color_management = "FOLLOW_SCENE"
    image.compression = 15


def render_image(scene: bpy.types.Scene, path: Path, samples: int, noise_seed: int) -> None:
    """With a seed of its own, each view's noise averages out in training."""
    scene.cycles.samples, scene.cycles.seed = samples, noise_seed
    # With persistent data, Cycles sees those only once a built-in property is set too. update_tag() would also do,
    # but it has the geometry rebuilt.
    scene.render.dither_intensity = 0
    with replacing(path) as draft:
        try:
            bpy.ops.render.render()
            # Not render.filepath, which gives "#" and "{" in a folder's name meanings of its own.
            result = next(image for image in bpy.data.images if image.type == "RENDER_RESULT")
            result.save_render(str(draft), scene=scene)
        except RuntimeError as error:
            raise UserError(f"Blender could not render {path}: {str(error).strip()}") from error

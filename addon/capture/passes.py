"""Depth, normal and mask passes.

All three come from one Cycles ray through each pixel's centre, whichever engine rendered the images.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...datasets.cameras import Array, Camera, scale_of
from .alpha_clip import clip_alpha
from .contents import SceneContents
from .engines import set_sampling, use_engine
from .exr import read_exr
from .png import write_png
from .rendering import CLIP_END, render_to_temp_file, set_render_camera

DEPTH_SCALE = 1000  # stored integers per dataset unit, to match nerfstudio's millimetres
SUBJECT_INDEX = 1  # the subject's value in the Object Index pass


@dataclass(frozen=True)
class GBuffer:
    """The surface at each pixel's centre, in dataset coordinates."""

    depth: np.ndarray  # [h, w], z-depth, or 0 where the ray hits nothing
    normals: np.ndarray  # [h, w, 3], shading normals that face the camera
    subject: np.ndarray  # [h, w], True where the ray hits the subject


def prepare_passes(scene: Any, contents: SceneContents) -> None:
    """Set the scene up to render passes. This overwrites the settings for colour images, so render those first."""
    use_engine(scene, "cycles", denoise=False)
    set_sampling(scene, samples=1, noise_seed=0)
    scene.cycles.filter_width = 0.01
    scene.render.use_border = scene.render.use_freestyle = False
    layer = bpy.context.view_layer
    layer.name = "Capture"
    layer.use_pass_z = layer.use_pass_normal = layer.use_pass_object_index = True
    clip_alpha(scene, contents)
    subject = contents.instanced | set(contents.points)
    for item in bpy.data.objects:
        item.pass_index = SUBJECT_INDEX if item in subject else 0

    image = scene.render.image_settings
    if bpy.app.version >= (5, 0, 0):
        image.media_type, image.use_exr_interleave = "MULTI_LAYER_IMAGE", True
    image.file_format, image.color_depth, image.exr_codec = "OPEN_EXR_MULTILAYER", "32", "NONE"


def render_gbuffer(scene: bpy.types.Scene, camera: Camera, dataset_to_scene: Array) -> GBuffer:
    set_render_camera(scene, camera, dataset_to_scene)
    channels = read_exr(render_to_temp_file(scene, ".exr"))
    depth = channels["Capture.Depth.Z"] / scale_of(dataset_to_scene)
    hit = (depth > 0) & (depth < CLIP_END)
    normals = np.stack([channels[f"Capture.Normal.{axis}"] for axis in "XYZ"], -1)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True).clip(1e-9)
    index = channels["Capture.Object Index.X" if bpy.app.version >= (5, 0, 0) else "Capture.IndexOB.X"]
    return GBuffer(np.where(hit, depth, 0), normals, hit & (index == SUBJECT_INDEX))


def write_pass(path: Path, name: str, gbuffer: GBuffer) -> None:
    if name == "depth":
        steps = np.rint(gbuffer.depth * DEPTH_SCALE)
        write_png(path, np.where(steps < 2**16, steps, 0).astype(np.uint16))
    elif name == "normals":
        colours = np.rint((gbuffer.normals + 1) / 2 * 255)
        rgba = np.dstack([colours, np.full_like(gbuffer.depth, 255)]) * (gbuffer.depth > 0)[..., None]
        write_png(path, rgba.astype(np.uint8))
    else:
        write_png(path, gbuffer.subject.astype(np.uint8) * 255)

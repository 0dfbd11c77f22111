"""Depth, normals and masks. One Cycles ray through each pixel's centre gives all three, whatever drew the images."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...datasets.cameras import Array, Camera, scale_of
from .engines import set_sampling, use_engine
from .exr import read_exr
from .png import write_png
from .rendering import FARTHEST, aim, render_file
from .survey import Survey

DEPTH_STEPS = 1000  # for each unit of the dataset: nerfstudio's millimetres
SUBJECT_INDEX = 1


@dataclass(frozen=True)
class Surfaces:
    """What each pixel's centre sees, in the dataset's frame."""

    depth: np.ndarray  # [h, w], camera z; 0 for nothing
    normals: np.ndarray  # [h, w, 3], shading normals on the camera's side
    subject: np.ndarray  # [h, w], bool


def prepare_passes(scene: Any, survey: Survey) -> None:
    """No image can be rendered after this."""
    use_engine(scene, "cycles", denoise=False)
    set_sampling(scene, samples=1, noise_seed=0)
    scene.cycles.filter_width = 0.01
    scene.render.use_border = scene.render.use_freestyle = False
    layer = bpy.context.view_layer
    layer.name = "Capture"
    layer.use_pass_z = layer.use_pass_normal = layer.use_pass_object_index = True
    layer.pass_alpha_threshold = 0.5
    subject = survey.instanced | set(survey.points)
    for item in bpy.data.objects:
        item.pass_index = SUBJECT_INDEX if item in subject else 0

    image = scene.render.image_settings
    if bpy.app.version >= (5, 0, 0):
        image.media_type, image.use_exr_interleave = "MULTI_LAYER_IMAGE", True
    image.file_format, image.color_depth, image.exr_codec = "OPEN_EXR_MULTILAYER", "32", "NONE"


def render_surfaces(scene: bpy.types.Scene, camera: Camera, dataset_to_scene: Array) -> Surfaces:
    aim(scene, camera, dataset_to_scene)
    channels = read_exr(render_file(scene, ".exr"))
    depth = channels["Capture.Depth.Z"] / scale_of(dataset_to_scene)
    seen = (depth > 0) & (depth < FARTHEST)
    normals = np.stack([channels[f"Capture.Normal.{axis}"] for axis in "XYZ"], -1)
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True).clip(1e-9)
    index = channels["Capture.Object Index.X" if bpy.app.version >= (5, 0, 0) else "Capture.IndexOB.X"]
    return Surfaces(np.where(seen, depth, 0), normals, seen & (index == SUBJECT_INDEX))


def write_pass(path: Path, name: str, surfaces: Surfaces) -> None:
    if name == "depth":
        steps = np.rint(surfaces.depth * DEPTH_STEPS)
        write_png(path, np.where(steps < 2**16, steps, 0).astype(np.uint16))
    elif name == "normals":
        colours = np.rint((surfaces.normals + 1) / 2 * 255)
        rgba = np.dstack([colours, np.full_like(surfaces.depth, 255)]) * (surfaces.depth > 0)[..., None]
        write_png(path, rgba.astype(np.uint8))
    else:
        write_png(path, surfaces.subject.astype(np.uint8) * 255)

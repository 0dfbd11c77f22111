"""Configuring Cycles, EEVEE and Workbench for a capture."""

from typing import Any

import bpy

from ...backend.config.capture import CaptureSettings
from ...datasets.errors import UserError

GPU_BACKENDS = ("OPTIX", "CUDA", "HIP", "METAL", "ONEAPI")  # fastest first
WORKBENCH_SAMPLES = (5, 8, 11, 16, 32)  # the only anti-aliasing levels that Workbench offers
FILTER_WIDTH = 1.5  # the width of the pixel filter, in pixels


def use_engine(scene: Any, engine: str, denoise: bool) -> None:
    scene.render.filter_size = FILTER_WIDTH
    if engine == "workbench":
        scene.render.engine = "BLENDER_WORKBENCH"
    elif engine == "eevee":
        scene.render.engine = "BLENDER_EEVEE" if bpy.app.version >= (5, 0, 0) else "BLENDER_EEVEE_NEXT"
    else:
        scene.render.engine = "CYCLES"
        cycles = scene.cycles
        cycles.time_limit, cycles.use_denoising = 0, denoise
        cycles.pixel_filter_type, cycles.filter_width = "BLACKMAN_HARRIS", FILTER_WIDTH
        cycles.use_camera_cull = cycles.use_distance_cull = False
        cycles.sample_offset = 0
        if bpy.app.version >= (4, 4, 0):
            cycles.use_sample_subset = False


def use_device(scene: Any, settings: CaptureSettings) -> list[str]:
    """Choose the device that Cycles renders on. Return the names of its GPUs, or an empty list for the CPU."""
    scene.cycles.device = "CPU"
    if settings.device == "cpu" or settings.engine != "cycles":
        return []
    preferences: Any = bpy.context.preferences.addons["cycles"].preferences
    offered = [kind for kind, *_ in preferences.get_device_types(bpy.context)]
    for kind in (kind for kind in GPU_BACKENDS if kind in offered):
        devices = preferences.get_devices_for_type(kind)
        if names := [device.name for device in devices if device.type == kind]:
            preferences.compute_device_type, scene.cycles.device = kind, "GPU"
            for device in devices:
                device.use = device.type == kind
            return names
    if settings.device == "gpu":
        raise UserError("Cycles finds no GPU here.", "Check the graphics driver, or choose the device auto or cpu.")
    return []


def set_sampling(scene: Any, samples: int, noise_seed: int) -> None:
    """Set the samples per pixel. Each image needs its own `noise_seed`, so that noise averages out in training."""
    scene.cycles.samples, scene.cycles.seed = samples, noise_seed
    scene.eevee.taa_render_samples = samples
    scene.display.render_aa = str(min(WORKBENCH_SAMPLES, key=lambda offered: abs(offered - samples)))

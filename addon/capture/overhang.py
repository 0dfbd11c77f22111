"""Measuring how far shader displacement, hair and strokes reach beyond the subject's vertices."""

import math
from dataclasses import replace

import bpy
import numpy as np

from ...backend.config.capture import CaptureSettings
from ...datasets.cameras import scale_of, similarity_from
from ...datasets.framing import FILL_FRACTION, enclosing_sphere
from .contents import SceneContents
from .probe import Probe, rig_probe
from .shading import has_displacement, has_volume
from .subject import subject_points

VIEWS, SIDE = 6, 128
WIDENINGS = (1.5, 4, 16)  # the frame is widened by each in turn, until it holds the whole silhouette


def measure_overhang(scene: bpy.types.Scene, contents: SceneContents, settings: CaptureSettings) -> float:
    """Return how many times larger the rendered subject is than its vertices tell."""
    no_silhouette = settings.show_surroundings or has_volume(scene.world)
    if no_silhouette or (contents.only_meshes and not has_displacement(contents)):
        return 1.0
    points = subject_points(contents)
    probe, (_, radius) = rig_probe(scene, points, settings, VIEWS, SIDE), enclosing_sphere(points)
    for widening in WIDENINGS:
        to_scene = probe.dataset_to_scene @ similarity_from(widening, np.zeros(3))
        factor = _reach(replace(probe, dataset_to_scene=to_scene)) * scale_of(to_scene) / radius
        if factor < widening:
            break
    # Rounding up to tenths leaves a margin, and lets the machines of a render farm agree.
    return 1.0 if factor <= 1 / FILL_FRACTION else math.ceil(factor * 10 + 0.5) / 10


def _reach(probe: Probe) -> float:
    """Return how far the silhouettes reach from the origin, in dataset units."""
    reach = 0.0
    for camera, image in zip(probe.cameras, probe.images(), strict=True):
        pixels = np.argwhere(image[..., 3] > 127)[:, ::-1].astype(np.float64) + 0.5
        tangent = np.linalg.norm(camera.normalised_coordinates(pixels), axis=1).max(initial=0)
        reach = max(reach, float(np.linalg.norm(camera.position) * np.sin(np.arctan(tangent))))
    return reach

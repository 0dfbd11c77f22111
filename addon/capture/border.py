"""Speeding up capture with a render border (Blender's Render Region) around the subject.

Cycles renders the same pixels inside the border as it would without one.
"""

import math

import bpy
import numpy as np

from ...backend.config.capture import CaptureSettings
from ...datasets.cameras import Array, Camera
from .contents import SceneContents
from .shading import has_displacement, has_volume

CELL_SIZE = 0.02  # in dataset units; merging points into cells makes a dense mesh cheap to project
MARGIN = 4  # pixels, for the pixel filter and for the neighbours that adaptive sampling looks at


def can_use_border(scene: bpy.types.Scene, contents: SceneContents, settings: CaptureSettings) -> bool:
    """Return whether a border leaves the image unchanged.

    Nothing may be visible outside the subject's vertices, and no pixel may depend on distant pixels.
    """
    within_vertices = contents.only_meshes and not has_displacement(contents) and not has_volume(scene.world)
    subject_only = settings.background == "transparent" and not settings.show_surroundings
    pixels_independent = settings.engine == "cycles" and not settings.denoise and not scene.render.use_freestyle
    return subject_only and pixels_independent and within_vertices


def occupied_cells(points: Array) -> Array:
    """Voxelise `points` [n, 3] and return the centres of the occupied cells.

    The points are in dataset coordinates, and lie inside NeRF-synthetic's bounding box of ±1.5.
    """
    half_cells = math.ceil(1.5 / CELL_SIZE)
    occupied = np.zeros((2 * half_cells + 1,) * 3, bool)
    occupied[tuple((np.rint(points / CELL_SIZE).astype(int) + half_cells).T)] = True
    return (np.argwhere(occupied) - half_cells).astype(np.float64) * CELL_SIZE


def set_border(scene: bpy.types.Scene, camera: Camera, cells: Array) -> None:
    """Set the render border to the padded bounds of `cells` in the image. Pixels outside it come out transparent."""
    render = scene.render
    render.use_border = False
    nearest = ((cells - camera.position) @ camera.forward).min() - CELL_SIZE
    if nearest < 10 * CELL_SIZE:  # the subject is behind or very near the camera, so render the whole frame
        return
    pixels, size = camera.project(cells), np.array([camera.width, camera.height])
    focal = np.array([camera.focal_x, camera.focal_y])
    if camera.orthographic:
        padding = focal * CELL_SIZE
    else:  # a step of one cell, sideways and in depth at once, moves a point by at most this many pixels
        padding = np.hypot(focal, np.abs(pixels - (camera.centre_x, camera.centre_y)).max(0)) * CELL_SIZE / nearest
    low, high = (
        np.floor(pixels.min(0) - padding - MARGIN).clip(0, size),
        np.ceil(pixels.max(0) + padding + MARGIN).clip(0, size),
    )
    if (high > low).all():
        render.use_border = True
        render.border_min_x, render.border_max_x = low[0] / size[0], high[0] / size[0]
        render.border_min_y, render.border_max_y = 1 - high[1] / size[1], 1 - low[1] / size[1]

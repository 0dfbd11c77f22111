"""Rendering only the part of the frame that the subject covers. Cycles' pixels there are the same either way."""

import math

import bpy
import numpy as np

from ...backend.config.capture import CaptureSettings
from ...datasets.cameras import Array, Camera
from .shading import rendered_nodes
from .survey import Survey

CELL = 0.02  # in the dataset's units; a dense mesh's points are merged into cells this wide
MARGIN = 4  # pixels, for the pixel filter and for the neighbours that adaptive sampling looks at


def can_use_border(scene: bpy.types.Scene, survey: Survey, settings: CaptureSettings) -> bool:
    """Only if nothing shows beyond the subject's points, and no pixel depends on far ones."""
    outputs = [node for node in rendered_nodes(scene, survey) if node.type in ("OUTPUT_MATERIAL", "OUTPUT_WORLD")]
    displaced = any(material.displacement_method != "BUMP" for material in survey.materials) and any(
        node.inputs["Displacement"].is_linked for node in outputs if node.type == "OUTPUT_MATERIAL"
    )
    fog = any(node.inputs["Volume"].is_linked for node in outputs if node.type == "OUTPUT_WORLD")
    alone = settings.background == "transparent" and not settings.show_surroundings
    plain = settings.engine == "cycles" and not settings.denoise and not scene.render.use_freestyle
    return alone and plain and survey.only_meshes and not displaced and not fog


def occupied_cells(points: Array) -> Array:
    """The centres of the cells that hold `points` [n, 3], which lie inside the paper's ±1.5."""
    reach = math.ceil(1.5 / CELL)
    occupied = np.zeros((2 * reach + 1,) * 3, bool)
    occupied[tuple((np.rint(points / CELL).astype(int) + reach).T)] = True
    return (np.argwhere(occupied) - reach) * CELL


def set_border(scene: bpy.types.Scene, camera: Camera, cells: Array) -> None:
    """The rest of the frame comes out transparent."""
    render = scene.render
    render.use_border = False
    nearest = ((cells - camera.position) @ camera.forward).min() - CELL
    if nearest < 10 * CELL:  # the subject reaches behind the camera, or nearly
        return
    pixels, size = camera.project(cells), np.array([camera.width, camera.height])
    focal = np.array([camera.focal_x, camera.focal_y])
    if camera.orthographic:
        slack = focal * CELL
    else:  # a step of one cell, sideways and in depth at once, moves a point at most this far
        slack = np.hypot(focal, np.abs(pixels - (camera.centre_x, camera.centre_y)).max(0)) * CELL / nearest
    low, high = (
        np.floor(pixels.min(0) - slack - MARGIN).clip(0, size),
        np.ceil(pixels.max(0) + slack + MARGIN).clip(0, size),
    )
    if (high > low).all():
        render.use_border = True
        render.border_min_x, render.border_max_x = low[0] / size[0], high[0] / size[0]
        render.border_min_y, render.border_max_y = 1 - high[1] / size[1], 1 - low[1] / size[1]

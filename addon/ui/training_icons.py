"""The training preview and the loss plot, as custom icons.

A panel can show an icon without adding an image to the user's file.
"""

from collections.abc import Callable
from typing import Any

import bpy.utils.previews
import numpy as np
from numpy.typing import NDArray

from ..training_task import PsnrCurve, TrainingTask

ICON_SIZE, MARGIN, LINE_RADIUS = 256, 12, 2  # pixels
BACKGROUND, GRIDLINE = (24, 24, 24, 255), (56, 56, 56, 255)
TRAINING, HELD_OUT = (93, 182, 234, 255), (241, 163, 85, 255)  # the curves' colours
Pixels = NDArray[np.uint8]


class TrainingIcons:
    """The two icons. `preview` and `loss_curve` bring an icon up to date and return its id."""

    def __init__(self) -> None:
        self._icons: Any = None
        self._cache_keys: dict[str, object] = {}

    def open(self) -> None:
        self._icons = bpy.utils.previews.new()

    def close(self) -> None:
        bpy.utils.previews.remove(self._icons)
        self._cache_keys.clear()

    def preview(self, task: TrainingTask) -> int:
        return self._icon("preview", task.preview, lambda: _preview_pixels(task.preview.rgba))

    def loss_curve(self, task: TrainingTask) -> int:
        last_points = task.training_curve.points[-1:], task.held_out_curve.points[-1:]
        return self._icon(
            "curve", last_points, lambda: plot_loss([(task.training_curve, TRAINING), (task.held_out_curve, HELD_OUT)])
        )

    def _icon(self, name: str, cache_key: object, paint: Callable[[], Pixels]) -> int:
        """Return an icon's id, repainting the icon first if `cache_key` has changed."""
        icon = self._icons.get(name) or self._icons.new(name)
        if self._cache_keys.get(name) != cache_key:
            self._cache_keys[name], pixels = cache_key, paint()
            icon.image_size = pixels.shape[1::-1]
            icon.image_pixels.foreach_set(np.ascontiguousarray(pixels[::-1]).view(np.int32).ravel())
        return icon.icon_id


training_icons = TrainingIcons()


def plot_loss(curves: list[tuple[PsnrCurve, tuple[int, ...]]]) -> Pixels:
    """Plot mean squared error on a log axis, which is PSNR upside down, with a gridline at each power of ten."""
    pixels = np.full((ICON_SIZE, ICON_SIZE, 4), BACKGROUND, np.uint8)
    drawn = [(np.array(curve.points), colour) for curve, colour in curves if curve.points]
    if not drawn:
        return pixels
    start, worst = np.min([points.min(0) for points, _ in drawn], 0)
    best = max(worst + 1, *(points[:, 1].max() for points, _ in drawn))
    plot_range = MARGIN, ICON_SIZE - MARGIN
    pixels[np.interp(np.arange(np.ceil(worst / 10), best / 10) * 10, (worst, best), plot_range).astype(int)] = GRIDLINE
    rows = np.arange(ICON_SIZE)[:, None]
    for points, colour in drawn:
        x, y = np.interp(points[:, 0], (start, 1), plot_range), np.interp(points[:, 1], (worst, best), plot_range)
        columns = np.arange(int(x[0]) - LINE_RADIUS, int(x[-1]) + LINE_RADIUS + 1)
        left, right = np.interp(columns - LINE_RADIUS, x, y), np.interp(columns + LINE_RADIUS, x, y)
        on_line = (rows > np.minimum(left, right) - LINE_RADIUS) & (rows < np.maximum(left, right) + LINE_RADIUS)
        pixels[:, columns[0] : columns[-1] + 1][on_line] = colour
    return pixels


def _preview_pixels(rgba: Pixels) -> Pixels:
    """Scale a preview to the icon's size and composite it over the background.

    The scaling is done here because Blender scales an icon smoothly only when shrinking it.
    """
    height, width = rgba.shape[:2]
    rows, columns = (
        np.arange(side * ICON_SIZE // max(height, width)) * max(height, width) // ICON_SIZE for side in (height, width)
    )
    large = rgba[rows][:, columns]
    alpha = large[..., 3:] / np.float32(255)
    pixels = (large * alpha + np.array(BACKGROUND, np.float32) * (1 - alpha)).astype(np.uint8)
    pixels[..., 3] = 255
    return pixels

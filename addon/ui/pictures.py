"""The preview and the loss curve. They are icons, which a panel can show without adding images to the user's file."""

from collections.abc import Callable
from typing import Any

import bpy.utils.previews
import numpy as np
from numpy.typing import NDArray

from ..training_task import Curve, TrainingTask

SIDE, MARGIN, LINE = 256, 12, 2  # pixels
PAPER, RULE, TRAINING, HELD_OUT = (24, 24, 24, 255), (56, 56, 56, 255), (93, 182, 234, 255), (241, 163, 85, 255)
Pixels = NDArray[np.uint8]


class Pictures:
    def __init__(self) -> None:
        self._icons: Any = None
        self._sources: dict[str, object] = {}

    def open(self) -> None:
        self._icons = bpy.utils.previews.new()

    def close(self) -> None:
        bpy.utils.previews.remove(self._icons)
        self._sources.clear()

    def preview(self, task: TrainingTask) -> int:
        return self._icon("preview", task.preview, lambda: _on_paper(task.preview.rgba))

    def loss_curve(self, task: TrainingTask) -> int:
        ends = task.training_curve.points[-1:], task.held_out_curve.points[-1:]
        return self._icon(
            "curve", ends, lambda: plot([(task.training_curve, TRAINING), (task.held_out_curve, HELD_OUT)])
        )

    def _icon(self, name: str, source: object, paint: Callable[[], Pixels]) -> int:
        icon = self._icons.get(name) or self._icons.new(name)
        if self._sources.get(name) != source:
            self._sources[name], pixels = source, paint()
            icon.image_size = pixels.shape[1::-1]
            icon.image_pixels.foreach_set(np.ascontiguousarray(pixels[::-1]).view(np.int32).ravel())
        return icon.icon_id


pictures = Pictures()


def plot(curves: list[tuple[Curve, tuple[int, ...]]]) -> Pixels:
    """Squared error on a logarithmic axis, which is PSNR upside down, with a rule at each power of ten."""
    pixels = np.full((SIDE, SIDE, 4), PAPER, np.uint8)
    drawn = [(np.array(curve.points), colour) for curve, colour in curves if curve.points]
    if not drawn:
        return pixels
    start, worst = np.min([points.min(0) for points, _ in drawn], 0)
    best = max(worst + 1, *(points[:, 1].max() for points, _ in drawn))
    inside = MARGIN, SIDE - MARGIN
    pixels[np.interp(np.arange(np.ceil(worst / 10), best / 10) * 10, (worst, best), inside).astype(int)] = RULE
    rows = np.arange(SIDE)[:, None]
    for points, colour in drawn:
        x, y = np.interp(points[:, 0], (start, 1), inside), np.interp(points[:, 1], (worst, best), inside)
        columns = np.arange(int(x[0]) - LINE, int(x[-1]) + LINE + 1)
        left, right = np.interp(columns - LINE, x, y), np.interp(columns + LINE, x, y)
        on_line = (rows > np.minimum(left, right) - LINE) & (rows < np.maximum(left, right) + LINE)
        pixels[:, columns[0] : columns[-1] + 1][on_line] = colour
    return pixels


def _on_paper(rgba: Pixels) -> Pixels:
    """Enlarged to the icon's size, as Blender only ever shrinks one smoothly."""
    height, width = rgba.shape[:2]
    rows, columns = (
        np.arange(side * SIDE // max(height, width)) * max(height, width) // SIDE for side in (height, width)
    )
    large = rgba[rows][:, columns]
    alpha = large[..., 3:] / np.float32(255)
    pixels = (large * alpha + np.array(PAPER, np.float32) * (1 - alpha)).astype(np.uint8)
    pixels[..., 3] = 255
    return pixels

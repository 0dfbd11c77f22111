"""A drawing of a dataset's cameras and points, stood upright and seen from above, the front and the side."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ...datasets.camera_checks import camera_spread
from ...datasets.cameras import Array, Camera
from ...datasets.dataset import SPLITS, Dataset
from ...datasets.orientation import upright_rotation
from ..io.images import Pixels

FINE = 2  # drawn this many times larger and reduced, for smooth lines
PANEL, MARGIN, LEGEND, TEXT = (FINE * pixels for pixels in (560, 36, 36, 16))
PANELS = {"From above": [0, 1], "From the front": [0, 2], "From the side": [1, 2]}
COLOURS = {"train": "#0072b2", "val": "#009e73", "test": "#d55e00"}
PAPER, INK, RULE = "#f4f4f2", "#333333", "#cccccc"
MOST_POINTS = 20_000


def draw_cameras(dataset: Dataset) -> Pixels:
    """Each camera is a pyramid that opens toward what it sees, with a peak on the top edge of its image."""
    cameras = [view.camera for view in dataset.views]
    turn = upright_rotation([view.camera for view in dataset.splits["train"]])[:3, :3]
    depth = 0.12 * (float(np.percentile(camera_spread(cameras)[1], 75)) or 1.0)
    outlines = {
        split: np.array([_outline(view.camera, depth) for view in dataset.splits[split]]) @ turn.T
        for split in SPLITS
        if split in dataset.splits
    }
    framed = [outline.reshape(-1, 3) for outline in outlines.values()]
    points, colours = np.zeros((0, 3)), np.zeros((0, 3), np.uint8)
    if dataset.points:
        every = 1 + len(dataset.points.positions) // MOST_POINTS
        points, colours = dataset.points.positions[::every] @ turn.T, dataset.points.colours[::every]
        framed.append(np.percentile(points, [10, 90], axis=0))  # without the outliers
    low, high = np.concatenate(framed).min(0), np.concatenate(framed).max(0)
    middle, zoom = (low + high) / 2, (PANEL - 2 * MARGIN) / (high - low).max()

    sheet, font = Image.new("RGB", (PANEL * len(PANELS), PANEL + LEGEND), PAPER), ImageFont.load_default(TEXT)
    for number, (title, axes) in enumerate(PANELS.items()):
        draw = ImageDraw.Draw(panel := Image.new("RGB", (PANEL, PANEL), PAPER))
        for (x, y), colour in zip(_flat(points - middle, axes, zoom), colours.tolist(), strict=True):
            draw.ellipse([x - FINE, y - FINE, x + FINE, y + FINE], tuple(colour))
        for split, lines in outlines.items():
            for line in _flat(lines - middle, axes, zoom):
                draw.line(line.ravel().tolist(), COLOURS[split], FINE)
        draw.rectangle([0, 0, PANEL, PANEL - 1], outline=RULE, width=FINE)
        draw.text((TEXT, TEXT // 2), title, INK, font)
        sheet.paste(panel, (number * PANEL, 0))
    legend = {f"{len(lines)} {split}": COLOURS[split] for split, lines in outlines.items()}
    draw, left = ImageDraw.Draw(sheet), float(TEXT)
    for text, ink in (legend | {f"Each panel is {PANEL / zoom:.3g} units wide": INK}).items():
        draw.text((left, PANEL + LEGEND / 2), text, ink, font, anchor="lm")
        left += font.getlength(text) + 2 * TEXT
    return np.asarray(sheet.reduce(FINE))


def _outline(camera: Camera, depth: float) -> Array:
    """One stroke through all the pyramid's edges."""
    a, b, c, d = camera.corners(depth)
    peak, eye = (a + b) / 2 + (a - d) / 4, camera.position
    return np.array([eye, a, peak, b, a, d, eye, b, c, d, eye, c])


def _flat(points: Array, axes: list[int], zoom: float) -> Array:
    return (PANEL / 2 + points[..., axes] * [zoom, -zoom]).clip(-PANEL, 2 * PANEL)

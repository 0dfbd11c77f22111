"""A plot of a dataset's cameras and points, turned upright and seen from above, from the front and from the side."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ...datasets.camera_layout import camera_spread
from ...datasets.cameras import Array, Camera
from ...datasets.dataset import SPLITS, Dataset
from ...datasets.orientation import dataset_up, upright_rotation
from ..io.images import Pixels

SUPERSAMPLING = 2  # the plot is drawn this many times larger and then reduced, to antialias its lines
PANEL_SIZE, MARGIN, LEGEND_HEIGHT, FONT_SIZE = (SUPERSAMPLING * pixels for pixels in (560, 36, 36, 16))
PANEL_AXES = {"From above": [0, 1], "From the front": [0, 2], "From the side": [1, 2]}
SPLIT_COLOURS = {"train": "#0072b2", "val": "#009e73", "test": "#d55e00"}
BACKGROUND_COLOUR, TEXT_COLOUR, BORDER_COLOUR = "#f4f4f2", "#333333", "#cccccc"
MAX_POINTS = 20_000


def draw_cameras(dataset: Dataset) -> Pixels:
    """Draw each camera as a frustum, with a triangle that marks the top edge of its image."""
    cameras = [view.camera for view in dataset.views]
    upright = upright_rotation(dataset_up(dataset))[:3, :3]
    frustum_depth = 0.12 * (float(np.percentile(camera_spread(cameras)[1], 75)) or 1.0)
    frustums = {
        split: np.array([_frustum_polyline(view.camera, frustum_depth) for view in dataset.splits[split]]) @ upright.T
        for split in SPLITS
        if split in dataset.splits
    }
    points_to_fit = [polylines.reshape(-1, 3) for polylines in frustums.values()]
    points, colours = np.zeros((0, 3)), np.zeros((0, 3), np.uint8)
    if dataset.points:
        stride = 1 + len(dataset.points.positions) // MAX_POINTS
        points, colours = dataset.points.positions[::stride] @ upright.T, dataset.points.colours[::stride]
        points_to_fit.append(np.percentile(points, [10, 90], axis=0))  # outliers must not set the scale
    low, high = np.concatenate(points_to_fit).min(0), np.concatenate(points_to_fit).max(0)
    centre, pixels_per_unit = (low + high) / 2, (PANEL_SIZE - 2 * MARGIN) / (high - low).max()

    image = Image.new("RGB", (PANEL_SIZE * len(PANEL_AXES), PANEL_SIZE + LEGEND_HEIGHT), BACKGROUND_COLOUR)
    font = ImageFont.load_default(FONT_SIZE)
    for number, (title, axes) in enumerate(PANEL_AXES.items()):
        draw = ImageDraw.Draw(panel := Image.new("RGB", (PANEL_SIZE, PANEL_SIZE), BACKGROUND_COLOUR))
        dots = _project_to_panel(points - centre, axes, pixels_per_unit)
        for (x, y), colour in zip(dots, colours.tolist(), strict=True):
            draw.ellipse([x - SUPERSAMPLING, y - SUPERSAMPLING, x + SUPERSAMPLING, y + SUPERSAMPLING], tuple(colour))
        for split, polylines in frustums.items():
            for polyline in _project_to_panel(polylines - centre, axes, pixels_per_unit):
                draw.line(polyline.ravel().tolist(), SPLIT_COLOURS[split], SUPERSAMPLING)
        draw.rectangle([0, 0, PANEL_SIZE, PANEL_SIZE - 1], outline=BORDER_COLOUR, width=SUPERSAMPLING)
        draw.text((FONT_SIZE, FONT_SIZE // 2), title, TEXT_COLOUR, font)
        image.paste(panel, (number * PANEL_SIZE, 0))
    legend = {f"{len(polylines)} {split}": SPLIT_COLOURS[split] for split, polylines in frustums.items()}
    legend[f"Each panel is {PANEL_SIZE / pixels_per_unit:.3g} units wide"] = TEXT_COLOUR
    draw, left = ImageDraw.Draw(image), float(FONT_SIZE)
    for text, text_colour in legend.items():
        draw.text((left, PANEL_SIZE + LEGEND_HEIGHT / 2), text, text_colour, font, anchor="lm")
        left += font.getlength(text) + 2 * FONT_SIZE
    return np.asarray(image.reduce(SUPERSAMPLING))


def _frustum_polyline(camera: Camera, frustum_depth: float) -> Array:
    """Return the points [12, 3] of one polyline that covers all the edges of the camera's frustum."""
    a, b, c, d = camera.corners(frustum_depth)  # clockwise from the top left
    peak, apex = (a + b) / 2 + (a - d) / 4, camera.position
    return np.array([apex, a, peak, b, a, d, apex, b, c, d, apex, c])


def _project_to_panel(points: Array, axes: list[int], pixels_per_unit: float) -> Array:
    return (PANEL_SIZE / 2 + points[..., axes] * [pixels_per_unit, -pixels_per_unit]).clip(-PANEL_SIZE, 2 * PANEL_SIZE)

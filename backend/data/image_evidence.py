"""What a sample of a dataset's images shows about their background: a frame, a flat colour, or masks around an object.

Images are [height, width, 4] RGBA bytes. This file does not import torch.
"""

import numpy as np
from numpy.typing import NDArray

from ..config.scene import Vector
from ..io.images import Pixels

Flags = NDArray[np.bool_]
Frame = tuple[int, int, int, int]  # the widths in pixels at the left, top, right and bottom

KEY_TOLERANCE = 2  # out of 255 in each channel, to allow for dither and JPEG artefacts
MAX_ALPHA_NOISE = 16  # lossy compression and matting leave up to this much alpha in an empty background
# Images show a lone subject if most of their edges are background. Close-ups do not count against that, as long as
# enough of the views have the whole subject in frame.
MIN_CLEAR_EDGES, WHOLLY_CLEAR, MIN_WIDE_VIEWS = 0.65, 0.9, 0.2
FRAME_TOLERANCE = 32  # JPEG rings strongly at the sharp edge of a frame
MAX_LONE_MARGIN = 0.05  # as a fraction of the image, for a side of a frame that the opposite side does not match
PROFILE_SAMPLES = 40  # a line of pixels is judged by this many of them


def is_blank(image: Pixels) -> bool:
    """Whether an image is fully transparent or all one colour, which nearly always means a failed render."""
    for pixels in (image[::16, ::16], image):  # the first is quick, and nearly always says no
        if pixels[..., 3].any() and np.ptp(pixels.reshape(-1, 4), axis=0).max() > KEY_TOLERANCE:
            return False
    return True


def edge_pixels(image: NDArray) -> NDArray:
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def shows_lone_subject(clear_edges: list[Flags]) -> bool:
    """`clear_edges` says, for each image, which of its `edge_pixels` are background."""
    fractions = np.array([edge.mean() for edge in clear_edges])
    return bool(fractions.mean() >= MIN_CLEAR_EDGES or (fractions >= WHOLLY_CLEAR).mean() >= MIN_WIDE_VIEWS)


def alpha_noise_floor(images: list[Pixels]) -> int:
    """Return the highest alpha that the empty background has. It is 0 for clean images."""
    edges = (edge_pixels(image)[:, 3] for image in images)
    floors = [
        np.quantile(faint, 0.9, method="higher") for alpha in edges if len(faint := alpha[alpha <= MAX_ALPHA_NOISE])
    ]
    noise = int(np.median(floors)) if floors else 0
    return min(2 * noise, MAX_ALPHA_NOISE)  # doubled, to cover the rarer values of the noise


def find_key_colour(images: list[Pixels]) -> Vector | None:
    """Return the flat colour that the subject stands in front of, if there is one."""
    edges = [edge_pixels(image)[:, :3].astype(np.int16) for image in images]
    medians = np.median([np.median(edge, 0) for edge in edges], 0), *(np.median(edge, 0) for edge in edges)
    for colour in np.round(medians):  # the first is right unless most of the views are close-ups
        if shows_lone_subject([np.abs(edge - colour).max(1) <= KEY_TOLERANCE for edge in edges]):
            return float(colour[0] / 255), float(colour[1] / 255), float(colour[2] / 255)
    return None


def masks_outline_object(masks: list[Flags]) -> bool:
    """Tell masks that keep one object from those that hide distractions, such as passers-by or the sky.

    An object's masks hide the images' edges, and change from view to view. A lens's vignette has the same mask in all.
    """
    thumbnails = np.array([_thumbnail(mask) for mask in masks])
    varies = (thumbnails != (thumbnails.mean(0) > 0.5)).mean() > 0.02 * thumbnails.mean()
    return bool(varies) and shows_lone_subject([~edge_pixels(mask) for mask in masks])


def find_frame(images: list[Pixels]) -> Frame:
    """Return the widths of a frame of one colour around the images, as from a scanner or from letterboxing.

    A subject in front of a flat colour also has plain margins. But a frame is as wide in every view, and the picture
    inside it fills a rectangle right into its corners.
    """
    # For each side, the images are turned so that it is at the top.
    sides = [[np.rot90(image, turns) for image in images] for turns in (-1, 0, 1, 2)]
    colours = [np.median([_profile(image, 0).mean(0) for image in side], 0) for side in sides]
    widths = [_plain_margin(side, colour) for side, colour in zip(sides, colours, strict=True)]
    # A wide margin on one side alone is a plain sky or floor.
    widths = [
        width * (width <= MAX_LONE_MARGIN * len(side[0]) or bool(opposite and not _differs(colour, opposite_colour)))
        for side, width, colour, opposite, opposite_colour in zip(
            sides, widths, colours, widths[2:] + widths[:2], colours[2:] + colours[:2], strict=True
        )
    ]
    for number, (side, colour, width) in enumerate(zip(sides, colours, widths, strict=True)):
        # The first line of the picture may be blurred, so the second is used.
        before, after = widths[number - 1] + 1, widths[(number + 1) % 4] + 1
        lines = [image[:, before:-after] for image in side if image.shape[1] > before + after]
        if width and not (lines and _fills_corners([_profile(image, width + 1) for image in lines], colour)):
            return 0, 0, 0, 0
    left, top, right, bottom = widths
    return left, top, right, bottom


def without_frame(image: Pixels, frame: Frame) -> Pixels:
    left, top, right, bottom = frame
    return image[top : image.shape[0] - bottom, left : image.shape[1] - right]


def _plain_margin(images: list[Pixels], colour: NDArray) -> int:
    """Count the rows from the top that have `colour` all along, in nearly all of the images."""
    depth = min(len(image) for image in images) // 2 - 1
    rows = np.array([_profile(image, slice(depth)) for image in images])
    is_plain = (_differs(rows, colour).mean(2) <= 0.05).mean(0) >= 0.8
    width = 0 if is_plain.all() else int(is_plain.argmin())
    # The profile can miss a thin part of the subject, so the margin's last rows are checked in full.
    while width and np.mean([_differs(_premultiplied(image[width - 1]), colour).any() for image in images]) > 0.5:
        width -= 1
    return width


def _fills_corners(lines: list[NDArray], colour: NDArray) -> bool:
    ends = PROFILE_SAMPLES // 10
    differs = _differs(np.array(lines), colour)
    return bool(min(differs[:, :ends].mean(), differs[:, -ends:].mean()) >= 0.5)


def _profile(image: Pixels, rows: int | slice) -> NDArray[np.float32]:
    """Return evenly spaced pixels of some rows."""
    return _premultiplied(image[rows, np.linspace(0, image.shape[1] - 1, PROFILE_SAMPLES).astype(int)])


def _premultiplied(rgba: Pixels) -> NDArray[np.float32]:
    """All transparent pixels are then alike."""
    pixels = rgba.astype(np.float32)
    pixels[..., :3] *= pixels[..., 3:] / 255
    return pixels


def _differs(pixels: NDArray, colour: NDArray) -> Flags:
    return np.abs(pixels - colour).max(-1) > FRAME_TOLERANCE


def _thumbnail(mask: Flags) -> Flags:
    rows, columns = (np.linspace(0, size - 1, 64).astype(int) for size in mask.shape)
    return mask[rows[:, None], columns]

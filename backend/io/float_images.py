"""Reading OpenEXR and floating-point TIFF files, which hold linear light, and choosing an exposure for them."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import OpenEXR
import tifffile
from numpy.typing import NDArray

from ...datasets.limits import check_image_size
from .srgb import linear_to_srgb

Linear = NDArray[np.float32]  # [height, width, 4], with colour premultiplied by alpha

MAX_STOPS = 32
METERED_SIDE = 128  # An image is metered at about this many pixels a side.
DARK = 0.005  # Linear values below this share the lowest 16 of sRGB's 256 levels.
CLIPPING_ALLOWANCE = 0.01  # This fraction of the pixels may be lost, so that a few highlights do not darken the rest.


def to_srgb_bytes(linear: Linear, exposure: int) -> NDArray[np.uint8]:
    """Convert to straight RGBA bytes, as Blender's Standard view transform does at an `exposure` in stops."""
    alpha = linear[..., 3:]
    colour = np.minimum(linear[..., :3] * np.float32(2.0**exposure), alpha) / np.maximum(alpha, 1e-6)
    return (np.dstack([linear_to_srgb(colour), alpha]) * 255).round().astype(np.uint8)


def choose_exposure(images: Iterable[Linear]) -> tuple[int, float]:
    """Return the exposure in whole stops that keeps most of the subject's detail, and the fraction that it clips.

    The exposure is never above 0. A clipped pixel loses all its detail, and a dark one counts as losing half.
    """
    values = np.concatenate([_subject_brightness(image) for image in images])
    if not len(values):
        return 0, 0.0
    whites = 2.0 ** np.arange(MAX_STOPS)
    clipped = np.array([np.mean(values > 1.001 * white) for white in whites])  # half floats round white upwards
    losses = clipped + [np.mean(values < DARK * white) / 2 for white in whites]
    stops = int(np.argmax(losses <= losses.min() + CLIPPING_ALLOWANCE))
    return -stops, float(clipped[stops])


def _subject_brightness(image: Linear) -> NDArray[np.float32]:
    """Sample the brightest channel of the opaque pixels, or of the middle of an image that has no transparency."""
    height, width = image.shape[:2]
    if image[..., 3].min() > 0.5:
        image = image[height // 4 : height - height // 4, width // 4 : width - width // 4]
    stride = 1 + max(image.shape[:2]) // METERED_SIDE
    pixels = image[::stride, ::stride]
    pixels = pixels[pixels[..., 3] > 0.5]
    return pixels[:, :3].max(1).clip(max=2.0**MAX_STOPS) / pixels[:, 3]


def exr_size(path: Path) -> tuple[int, int]:
    """Return the size of the first part's display window, after checking that no window of any part is too large."""
    parts = OpenEXR.File(str(path), header_only=True).parts
    sizes = [_window(part.header[name])[2:] for part in parts for name in ("displayWindow", "dataWindow")]
    if not sizes:
        raise ValueError("it is truncated or damaged")
    for size in sizes:
        check_image_size(*size)
    return sizes[0]


def read_exr(path: Path) -> Linear:
    """Read the display window. It is zero wherever the data window does not reach.

    In a multilayer file, the Combined pass with the shortest name is read. Ties go to the first in alphabetical order.
    """
    width, height = exr_size(path)  # this refuses an oversized file before its pixels are allocated
    parts = OpenEXR.File(str(path), separate_channels=True).parts
    channels = {name: (part.header, channel.pixels) for part in parts for name, channel in part.channels.items()}
    if not channels:
        raise ValueError("it is truncated or damaged")
    layers = sorted(name[:-1] for name in channels if name == "R" or name.endswith("Combined.R"))
    layer = min(layers, key=len, default="")
    names = [layer + letter for letter in "RGB"] if layers else ["Y" if "Y" in channels else "V"] * 3
    if not channels.keys() >= set(names):
        raise ValueError(f"it has no colour, only {', '.join(channels)}")

    def displayed(name: str) -> NDArray[np.float32]:
        header, pixels = channels[name]
        left, top = np.subtract(_window(header["dataWindow"]), _window(header["displayWindow"]))[:2]
        plane = np.zeros((height, width), np.float32)
        target, source = plane[max(top, 0) :, max(left, 0) :], pixels[max(-top, 0) :, max(-left, 0) :]
        rows, columns = np.minimum(target.shape, source.shape)
        target[:rows, :columns] = source[:rows, :columns]
        return plane

    alpha = displayed(layer + "A") if layer + "A" in channels else np.ones((height, width), np.float32)
    return _in_range(np.dstack([*map(displayed, names), alpha]))


def float_tiff_shape(path: Path) -> tuple[int, int, int] | None:
    """Return the width, height and number of channels of a floating-point TIFF, or None for any other file."""
    try:
        with tifffile.TiffFile(path) as file:
            page = file.pages.first
    except (IndexError, tifffile.TiffFileError):
        return None
    if page.sampleformat != tifffile.SAMPLEFORMAT.IEEEFP:
        return None
    check_image_size(page.imagewidth, page.imagelength)
    if page.samplesperpixel > 4 or page.imagedepth > 1:
        raise ValueError("it has more than colour and alpha")
    return page.imagewidth, page.imagelength, page.samplesperpixel


def read_float_tiff(path: Path) -> Linear:
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        values = page.asarray().astype(np.float32)
    values = np.moveaxis(values, page.axes.index("S"), -1) if "S" in page.axes else values[..., None]
    colour = values[..., :3] if values.shape[2] > 2 else values[..., [0, 0, 0]]
    linear = _in_range(np.dstack([colour, np.ones_like(values[..., 0]) if values.shape[2] % 2 else values[..., -1]]))
    if tifffile.EXTRASAMPLE.ASSOCALPHA not in page.extrasamples:
        linear[..., :3] *= linear[..., 3:]
    return linear


def _window(corners: tuple[NDArray[np.int32], NDArray[np.int32]]) -> tuple[int, int, int, int]:
    """Return an EXR window's left, top, width and height."""
    (left, top), (right, bottom) = (map(int, corner) for corner in corners)
    return left, top, right - left + 1, bottom - top + 1


def _in_range(linear: Linear) -> Linear:
    """Make every value finite and not negative, and alpha at most 1."""
    return np.nan_to_num(linear, copy=False).clip(0, np.array([np.inf, np.inf, np.inf, 1], np.float32))

"""Decoding image files of any supported format and bit depth to 8-bit sRGB with straight alpha.

OpenEXR reads EXR files, imagecodecs decodes colour PNGs, and Pillow reads the rest. Pixels are returned in the order in
which they are stored: `images.py` decides whether to apply a photo's EXIF orientation.
"""

import logging
import math
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import imagecodecs
import numpy as np
import OpenEXR
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from ...datasets.errors import UserError
from ...datasets.limits import MAX_DATA_FILE_BYTES, check_image_size, require_file_size
from .srgb import linear_to_srgb

# Pillow can open more formats than these, but it passes some of them to external programs.
PILLOW_FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP", "JPEG2000", "AVIF", "TGA")
END_MARKERS = b"IEND\xaeB`\x82", b"\xff\xd9"  # the last bytes of a complete PNG and of a complete JPEG
# These are the EXIF orientations that swap width and height, each with the transpose that makes the photo upright.
EXIF_QUARTER_TURNS = {
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Image.MAX_IMAGE_PIXELS = None  # some phones' photos exceed Pillow's limit, so `check_image_size` is used instead
logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # libpng warns about colour profiles, which are ignored here


def image_size(path: Path) -> tuple[int, int]:
    """Return the stored width and height, reading only the file's header."""
    if _is_exr(path):
        with _error_context(path):
            return _exr_size(path)
    with _open_image(path) as image:
        return image.size


def image_format_and_mode(path: Path) -> tuple[str, str]:
    """Return the file's format and its Pillow mode, such as ("PNG", "RGBA")."""
    if _is_exr(path):
        return "EXR", "F"
    with _open_image(path) as image:
        return "JPEG" if image.format == "MPO" else str(image.format), image.mode


def exif_turns(path: Path) -> int:
    """Return the number of clockwise quarter turns with which the image's EXIF says to show it."""
    if _is_exr(path):
        return 0
    with _open_image(path) as image:
        has_exif = image.format != "PNG" or "exif" in image.info  # Pillow would decode a whole PNG to look for it
        return {6: 1, 3: 2, 8: 3}.get(image.getexif().get(ExifTags.Base.Orientation, 1), 0) if has_exif else 0


def exif_quarter_turn(path: Path) -> Image.Transpose | None:
    """Return the transpose that makes a photo upright, if its EXIF says that it is stored on its side."""
    if _is_exr(path):
        return None
    with _open_image(path) as image:
        return EXIF_QUARTER_TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))


def require_not_truncated(path: Path) -> None:
    """Raise an error for a truncated file. A PNG or JPEG that has its end marker passes without being decoded."""
    with _error_context(path), path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 8, 0))
        has_end_marker = file.read().endswith(END_MARKERS)
    if not has_end_marker:
        decode(path, 8)


def decode(path: Path, downscale: int = 1) -> np.ndarray:
    """Decode an image to [height, width, 3 or 4] bytes.

    A JPEG is reduced while it is decoded, by the largest factor of `downscale` that the decoder can apply exactly. The
    caller must do the rest of the downscaling, and all of it for other formats.
    """
    if _is_exr(path):
        with _error_context(path):
            return _read_exr(path)
    with _open_image(path) as image:
        if image.format == "PNG" and image.mode in ("RGB", "RGBA"):
            return _read_png(path)
        reduction = math.gcd(downscale, 8, *image.size)
        image.draft(None, (image.width // reduction, image.height // reduction))
        # Pillow scales 16-bit colour down to 8 bits, but it would clip float or 16-bit grey.
        if image.mode == "F" or image.mode.startswith("I"):
            values = np.asarray(image)
            grey = (np.nan_to_num(values) * 255).round() if image.mode == "F" else values >> 8
            return np.repeat(grey.clip(0, 255).astype(np.uint8)[..., None], 3, 2)
        mode = "RGBA" if image.has_transparency_data else "RGB"
        return np.asarray(image if image.mode == mode else image.convert(mode))


def _read_png(path: Path) -> np.ndarray:
    """Decode with imagecodecs. Pillow is slower, as it holds the GIL while it copies the result twice."""
    pixels = imagecodecs.png_decode(path.read_bytes())
    pixels = (pixels >> 8).astype(np.uint8) if pixels.dtype == np.uint16 else pixels
    return pixels[..., [0, 0, 0, 1]] if pixels.shape[2] == 2 else pixels  # Pillow calls 16-bit grey with alpha RGBA


def _is_exr(path: Path) -> bool:
    return path.suffix.lower() == ".exr"


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    with _error_context(path), Image.open(path, formats=PILLOW_FORMATS) as image:
        check_image_size(*image.size)
        yield image


@contextmanager
def _error_context(path: Path) -> Iterator[None]:
    """Refuse a missing, empty or oversized file, and turn the decoders' errors in the block into a UserError."""
    if not path.is_file():
        raise UserError(f"The image {path} is missing.", "Restore it, or remove its frame from the dataset.")
    if path.stat().st_size == 0:
        raise UserError(f"The image {path} cannot be read (it is empty).", "Replace it or render it again.")
    require_file_size(path, MAX_DATA_FILE_BYTES)
    try:
        yield
    except UnidentifiedImageError as error:
        raise UserError(
            f"The image {path} cannot be read (it is damaged, or of a type that is not supported).",
            "Save it again as PNG, JPEG, TIFF, WebP, BMP, TGA or OpenEXR.",
        ) from error
    except (EOFError, OSError, RuntimeError, SyntaxError, TypeError, ValueError, struct.error) as error:
        cause = f"it is truncated or damaged: {error}" if isinstance(error, RuntimeError) else error
        raise UserError(f"The image {path} cannot be read ({cause}).", "Replace it or render it again.") from error


def _exr_size(path: Path) -> tuple[int, int]:
    """Return the size of an EXR file's first part, after checking that none of its parts is too large."""
    sizes = []
    for part in OpenEXR.File(str(path), header_only=True).parts:
        (left, top), (right, bottom) = (map(int, corner) for corner in part.header["dataWindow"])
        sizes.append((right - left + 1, bottom - top + 1))
        check_image_size(*sizes[-1])
    if not sizes:
        raise ValueError("it is truncated or damaged")
    return sizes[0]


def _read_exr(path: Path) -> NDArray[np.uint8]:
    """Convert an EXR file's linear, premultiplied colour to RGBA bytes, as Blender's Standard view transform does.

    In a multilayer file, the Combined pass with the shortest name is read. Ties go to the first in alphabetical order.
    """
    _exr_size(path)  # this refuses an oversized file before its pixels are allocated
    parts = OpenEXR.File(str(path), separate_channels=True).parts
    channels = {name: channel.pixels for part in parts for name, channel in part.channels.items()}
    if not channels:
        raise ValueError("it is truncated or damaged")
    layers = sorted(name[:-1] for name in channels if name == "R" or name.endswith("Combined.R"))
    layer = min(layers, key=len, default="")
    names = [layer + letter for letter in "RGB"] if layers else ["Y" if "Y" in channels else "V"] * 3
    if not channels.keys() >= set(names):
        raise ValueError(f"it has no colour, only {', '.join(channels)}")
    linear = np.nan_to_num(np.dstack([channels[name] for name in names]).astype(np.float32))
    alpha = np.nan_to_num(channels.get(layer + "A", np.ones(linear.shape[:2])).astype(np.float32)).clip(0, 1)[..., None]
    linear = np.minimum(linear.clip(min=0), alpha) / np.maximum(alpha, 1e-6)
    return (np.dstack([linear_to_srgb(linear), alpha]) * 255).round().astype(np.uint8)

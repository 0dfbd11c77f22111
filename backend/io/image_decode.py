"""Decoding image files of any supported format and bit depth to 8-bit sRGB with straight alpha.

`float_images.py` reads EXR and floating-point TIFF files, imagecodecs decodes colour PNGs, and Pillow reads the
rest. Pixels are returned as they are stored: `images.py` decides whether to apply a photo's EXIF orientation.
"""

import logging
import math
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, UnidentifiedImageError

from ...datasets.errors import UserError
from ...datasets.limits import MAX_DATA_FILE_BYTES, check_image_size, require_file_size
from .colour_profiles import converted_to_srgb
from .float_images import Linear, exr_size, float_tiff_shape, read_exr, read_float_tiff, to_srgb_bytes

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
logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # it logs the faults that it also raises
logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # libpng warns about colour profiles, which it does not apply


def image_size(path: Path) -> tuple[int, int]:
    """Return the stored width and height, reading only the file's header."""
    if _is_exr(path):
        with explain_read_errors(path):
            return exr_size(path)
    if shape := _float_tiff_shape(path):
        return shape[:2]
    with open_image(path) as image:
        return image.size


def image_format_and_mode(path: Path) -> tuple[str, str]:
    """Return the file's format and its Pillow mode, such as ("PNG", "RGBA")."""
    if is_float_image(path):
        return "EXR" if _is_exr(path) else "TIFF", "F"
    with open_image(path) as image:
        return "JPEG" if image.format == "MPO" else str(image.format), image.mode


def exif_turns(path: Path) -> int:
    """Return the number of clockwise quarter turns with which the image's EXIF says to show it."""
    if is_float_image(path):
        return 0
    with open_image(path) as image:
        has_exif = image.format != "PNG" or "exif" in image.info  # Pillow would decode a whole PNG to look for it
        return {6: 1, 3: 2, 8: 3}.get(image.getexif().get(ExifTags.Base.Orientation, 1), 0) if has_exif else 0


def exif_quarter_turn(path: Path) -> Image.Transpose | None:
    """Return the transpose that makes a photo upright, if its EXIF says that it is stored on its side."""
    if is_float_image(path):
        return None
    with open_image(path) as image:
        return EXIF_QUARTER_TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))


def require_not_truncated(path: Path) -> None:
    """Raise an error for a truncated file. A PNG, JPEG or TIFF that is seen to be complete is not decoded."""
    with explain_read_errors(path), path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 8, 0))
        has_end_marker = file.read().endswith(END_MARKERS)
        if has_end_marker or (_is_tiff(path) and _has_all_strips(path)):
            return
    if is_float_image(path):
        read_linear(path)
    else:
        decode(path, 8)


def is_float_image(path: Path) -> bool:
    return _is_exr(path) or _float_tiff_shape(path) is not None


def read_linear(path: Path) -> Linear:
    """Read a floating-point image without converting it."""
    with explain_read_errors(path):
        return read_exr(path) if _is_exr(path) else read_float_tiff(path)


def decode(path: Path, downscale: int = 1, exposure: int = 0) -> np.ndarray:
    """Decode an image to [height, width, 3 or 4] bytes. `exposure`, in stops, applies to floating-point images.

    A JPEG is reduced while it is decoded, by the largest factor of `downscale` that the decoder can apply exactly. The
    caller must do the rest of the downscaling, and all of it for other formats.
    """
    if _is_exr(path):
        return to_srgb_bytes(read_linear(path), exposure)
    if shape := _float_tiff_shape(path):
        linear = read_linear(path)
        if shape[2] > 1:
            return to_srgb_bytes(linear, exposure)
        # A single channel is a mask or a measurement, so it gets no transfer function.
        return ((linear[..., :3] * 2.0**exposure).clip(0, 1) * 255).round().astype(np.uint8)
    with open_image(path) as image:
        profile = image.info.get("icc_profile")
        if image.format == "PNG" and image.mode in ("RGB", "RGBA"):
            return converted_to_srgb(_read_png(path), profile)
        reduction = math.gcd(downscale, 8, *image.size)
        image.draft(None, (image.width // reduction, image.height // reduction))
        # Pillow scales 16-bit colour down to 8 bits, but it would clip 16-bit grey.
        if image.mode.startswith("I"):
            grey = np.asarray(image) >> 8
            return np.repeat(grey.clip(0, 255).astype(np.uint8)[..., None], 3, 2)
        mode = "RGBA" if image.has_transparency_data else "RGB"
        return converted_to_srgb(np.asarray(image if image.mode == mode else image.convert(mode)), profile)


def _read_png(path: Path) -> np.ndarray:
    """Decode with imagecodecs. Pillow is slower, as it holds the GIL while it copies the result twice."""
    pixels = imagecodecs.png_decode(path.read_bytes())
    pixels = (pixels >> 8).astype(np.uint8) if pixels.dtype == np.uint16 else pixels
    return pixels[..., [0, 0, 0, 1]] if pixels.shape[2] == 2 else pixels  # Pillow calls 16-bit grey with alpha RGBA


def _is_exr(path: Path) -> bool:
    return path.suffix.lower() == ".exr"


def _is_tiff(path: Path) -> bool:
    return path.suffix.lower() in (".tif", ".tiff")


def _float_tiff_shape(path: Path) -> tuple[int, int, int] | None:
    if not _is_tiff(path):
        return None
    with explain_read_errors(path):
        return float_tiff_shape(path)


def _has_all_strips(path: Path) -> bool:
    with suppress(IndexError, ValueError), tifffile.TiffFile(path) as file:
        page = file.pages.first
        return max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))) <= path.stat().st_size
    return False


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    with explain_read_errors(path), Image.open(path, formats=PILLOW_FORMATS) as image:
        check_image_size(*image.size)
        yield image


@contextmanager
def explain_read_errors(path: Path) -> Iterator[None]:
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

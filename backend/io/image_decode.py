"""From an image file of any type and depth to bytes of display sRGB with straight alpha, as the pixels are stored."""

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

# Pillow knows more, and hands some of them to other programs.
FORMATS = ("PNG", "JPEG", "TIFF", "WEBP", "BMP", "JPEG2000", "AVIF", "TGA")
ENDINGS = b"IEND\xaeB`\x82", b"\xff\xd9"  # of a whole PNG and a whole JPEG
QUARTER_TURNS = {
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Image.MAX_IMAGE_PIXELS = None  # Pillow's limit is below a phone's photos. `check_image_size` takes its place
logging.getLogger("imagecodecs").setLevel(logging.ERROR)  # libpng warns of colour profiles that are not used anyway


def image_size(path: Path) -> tuple[int, int]:
    """From the header alone."""
    if _is_exr(path):
        with _error_context(path):
            return exr_size(path)
    with _opened(path) as image:
        return image.size


def encoding_of(path: Path) -> tuple[str, str]:
    """The type of file and Pillow's name for its channels, such as PNG and RGBA."""
    if _is_exr(path):
        return "EXR", "F"
    with _opened(path) as image:
        return "JPEG" if image.format == "MPO" else str(image.format), image.mode


def quarter_turn(path: Path) -> Image.Transpose | None:
    """What its EXIF says to do, for a photo that is stored on its side."""
    if _is_exr(path):
        return None
    with _opened(path) as image:
        return QUARTER_TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))


def require_whole(path: Path) -> None:
    """Refuse a file that was cut short. A PNG or JPEG that ends as it should need not be decoded for that."""
    with _error_context(path), path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - 8, 0))
        ends_well = file.read().endswith(ENDINGS)
    if not ends_well:
        decode(path, 8)


def decode(path: Path, downscale: int = 1) -> np.ndarray:
    """[height, width, 3 or 4]. A JPEG comes smaller by as much of `downscale` as its decoder can do exactly."""
    if _is_exr(path):
        with _error_context(path):
            return read_exr(path)
    with _opened(path) as image:
        if image.format == "PNG" and image.mode in ("RGB", "RGBA"):
            return _read_png(path)
        reduction = math.gcd(downscale, 8, *image.size)
        image.draft(None, (image.width // reduction, image.height // reduction))
        if image.mode == "F" or image.mode.startswith("I"):  # Pillow would clip these, where it scales 16-bit colour
            values = np.asarray(image)
            grey = (np.nan_to_num(values) * 255).round() if image.mode == "F" else values >> 8
            return np.repeat(grey.clip(0, 255).astype(np.uint8)[..., None], 3, 2)
        mode = "RGBA" if image.has_transparency_data else "RGB"
        return np.asarray(image if image.mode == mode else image.convert(mode))


def _read_png(path: Path) -> np.ndarray:
    """Faster than Pillow, which holds the GIL while it copies the result twice."""
    pixels = imagecodecs.png_decode(path.read_bytes())
    pixels = (pixels >> 8).astype(np.uint8) if pixels.dtype == np.uint16 else pixels
    return pixels[..., [0, 0, 0, 1]] if pixels.shape[2] == 2 else pixels  # Pillow calls 16-bit grey with alpha RGBA


def _is_exr(path: Path) -> bool:
    return path.suffix.lower() == ".exr"


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    with _error_context(path), Image.open(path, formats=FORMATS) as image:
        check_image_size(*image.size)
        yield image


@contextmanager
def _error_context(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise UserError(f"The image {path} is missing. Restore it, or remove its frame from the dataset.")
    if path.stat().st_size == 0:
        raise UserError(f"The image {path} cannot be read (it is empty). Replace it or render it again.")
    require_file_size(path, MAX_DATA_FILE_BYTES)
    try:
        yield
    except UnidentifiedImageError as error:
        raise UserError(
            f"The image {path} cannot be read (it is damaged, or of a type that is not supported). Save it again as "
            "PNG, JPEG, TIFF, WebP, BMP, TGA or OpenEXR."
        ) from error
    except (EOFError, OSError, RuntimeError, SyntaxError, TypeError, ValueError, struct.error) as error:
        cause = f"it is truncated or damaged: {error}" if isinstance(error, RuntimeError) else error
        raise UserError(f"The image {path} cannot be read ({cause}). Replace it or render it again.") from error


def exr_size(path: Path) -> tuple[int, int]:
    sizes = []
    for part in OpenEXR.File(str(path), header_only=True).parts:
        (left, top), (right, bottom) = (map(int, corner) for corner in part.header["dataWindow"])
        sizes.append((right - left + 1, bottom - top + 1))
        check_image_size(*sizes[-1])
    if not sizes:
        raise ValueError("it is truncated or damaged")
    return sizes[0]


def read_exr(path: Path) -> NDArray[np.uint8]:
    """As Blender's Standard view transform shows it. Of several layers, the first Combined pass is read."""
    exr_size(path)
    parts = OpenEXR.File(str(path), separate_channels=True).parts
    planes = {name: channel.pixels for part in parts for name, channel in part.channels.items()}
    if not planes:
        raise ValueError("it is truncated or damaged")
    layers = sorted(name[:-1] for name in planes if name == "R" or name.endswith("Combined.R"))
    layer = min(layers, key=len, default="")
    names = [layer + band for band in "RGB"] if layers else ["Y" if "Y" in planes else "V"] * 3
    if not planes.keys() >= set(names):
        raise ValueError(f"it has no colour, only {', '.join(planes)}")
    light = np.nan_to_num(np.dstack([planes[name] for name in names]).astype(np.float32))
    alpha = np.nan_to_num(planes.get(layer + "A", np.ones(light.shape[:2])).astype(np.float32)).clip(0, 1)[..., None]
    light = np.minimum(light.clip(min=0), alpha) / np.maximum(alpha, 1e-6)
    display = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return (np.dstack([display, alpha]) * 255).round().astype(np.uint8)

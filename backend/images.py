"""Image files. In memory an image is [height, width, 4] bytes: display sRGB with straight alpha."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ..datasets.dataset import View
from ..datasets.errors import UserError
from ..datasets.files import replacing

Pixels = NDArray[np.uint8]


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path) as image:
            yield image
    except FileNotFoundError as error:
        raise UserError(f"The image {path} is missing. Restore it, or remove its frame from the dataset.") from error
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise UserError(f"The image {path} cannot be read ({error}). Replace it or render it again.") from error


def image_size(path: Path) -> tuple[int, int]:
    with _opened(path) as image:
        return image.size


def read_rgba(path: Path) -> Pixels:
    with _opened(path) as image:
        if image.mode.startswith("I;16"):  # Pillow would clip these, where it scales 16-bit colour
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        return np.asarray(image if image.mode == "RGBA" else image.convert("RGBA"))


def size_as_seen(view: View, stored: tuple[int, int]) -> tuple[int, int]:
    """The size of the view's image once it is turned as its camera has it."""
    return stored


def mismatch(view: View, size: tuple[int, int]) -> UserError:
    return UserError(
        f"{view.image} is {size[0]}×{size[1]}, but its camera is {view.camera.width}×{view.camera.height}. "
        "Restore the original image; --downscale trains on smaller ones."
    )


def read_mask(view: View, downscale: int) -> NDArray[np.bool_] | None:
    """Which pixels of `read_view` to use, or None for all."""
    if view.mask is None:
        return None
    small = view.camera.downscaled(downscale)
    with _opened(view.mask) as image:
        return np.asarray(image.convert("L").resize((small.width, small.height), Image.Resampling.BOX)) > 127


def read_view(view: View, downscale: int) -> Pixels:
    """The view's image, at the size of `view.camera.downscaled(downscale)`."""
    pixels, camera = read_rgba(view.image), view.camera
    if pixels.shape[:2] != (camera.height, camera.width):
        raise UserError(
            f"{view.image} is {pixels.shape[1]}×{pixels.shape[0]}, but its camera is {camera.width}×{camera.height}. "
            "Restore the original image; --downscale trains on smaller ones."
        )
    if downscale == 1:
        return pixels
    small = camera.downscaled(downscale)
    # Pillow averages RGBA premultiplied, so the colour under transparent pixels does not leak.
    return np.asarray(Image.fromarray(pixels).resize((small.width, small.height), Image.Resampling.BOX))


def write_png(path: Path, pixels: Pixels) -> None:
    with replacing(path) as draft:
        Image.fromarray(pixels).save(draft, compress_level=1)


def write_tiff(path: Path, values: NDArray[np.float32]) -> None:
    with replacing(path) as draft:
        Image.fromarray(values).save(draft)


def on_white(pixels: Pixels) -> NDArray[np.float32]:
    return on_background(pixels, (1.0, 1.0, 1.0))


def on_background(pixels: Pixels, background: tuple[float, float, float]) -> NDArray[np.float32]:
    """RGB in [0, 1]."""
    rgba = pixels.astype(np.float32) / np.float32(255)
    colour, alpha = rgba[..., :3], rgba[..., 3:]
    return np.asarray(colour * alpha + (1 - alpha) * np.array(background, np.float32), np.float32)

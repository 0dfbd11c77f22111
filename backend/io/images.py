"""Reading a view's image and mask at the size of its camera, and writing images.

In memory, an image is [height, width, 4] bytes of sRGB with straight alpha.
"""

import math
from dataclasses import replace
from pathlib import Path

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...datasets.cameras import Camera
from ...datasets.dataset import View
from ...datasets.errors import Hint, UserError
from ...datasets.files import atomic_write
from ...datasets.formats.instant_ngp import DYNAMIC_MASK_PREFIX
from .image_decode import decode, exif_quarter_turn, exif_turns, image_size

Pixels = NDArray[np.uint8]


def read_rgba(path: Path) -> Pixels:
    return _to_rgba(decode(path), None, None)


def read_view(view: View, downscale: int) -> Pixels:
    """Read a view's image at the size of `view.camera.downscaled(downscale)`."""
    stored_size, downscaled = image_size(view.image), view.camera.downscaled(downscale)
    if (size := oriented_size(view, stored_size)) != (view.camera.width, view.camera.height):
        raise size_mismatch_error(view, size)
    turn = None if size == stored_size else exif_quarter_turn(view.image)
    size = downscaled.width, downscaled.height
    if view.matte.mask_is_alpha and view.mask:
        pixels = _to_rgba(decode(view.image, 1, view.exposure), turn, None).copy()
        pixels[..., 3] = np.minimum(
            pixels[..., 3], (255.5 - 255 * _ignored_fraction(view, view.camera)).astype(np.uint8)
        )
        return _to_rgba(pixels, None, size)
    pixels = _to_rgba(decode(view.image, downscale, view.exposure), turn, size)
    return np.where(pixels[..., 3:] > view.matte.alpha_floor, pixels, 0) if view.matte.alpha_floor else pixels


def read_mask(view: View, downscale: int) -> NDArray[np.bool_] | None:
    """Read a mask that is true for the pixels of `read_view` to use. Returns None if all are to be used."""
    camera, downscaled, has_mask = (
        view.camera,
        view.camera.downscaled(downscale),
        view.mask and not view.matte.mask_is_alpha,
    )
    if not has_mask and not any(view.matte.frame):
        return None
    # A downscaled pixel is used only if none of its colour comes from an ignored pixel.
    used = (
        _ignored_fraction(view, downscaled) == 0 if has_mask else np.ones((downscaled.height, downscaled.width), bool)
    )
    scales = [downscaled.width / camera.width, downscaled.height / camera.height] * 2
    left, top, right, bottom = (math.ceil(width * scale) for width, scale in zip(view.matte.frame, scales, strict=True))
    used[:top] = used[downscaled.height - bottom :] = used[:, :left] = used[:, downscaled.width - right :] = False
    return used


def displayed_camera(view: View) -> Camera:
    """Return the view's camera, rolled so that its up is the top of the photo as a viewer that obeys EXIF shows it."""
    width, height = image_size(view.image)
    turns = exif_turns(view.image)
    # Photos are stored in landscape. A portrait image or camera has already been turned, whatever the EXIF still says.
    if turns % 2 and (width < height or view.camera.width < view.camera.height):
        return view.camera
    quarter_turn = np.array([[0.0, -1, 0, 0], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    return replace(
        view.camera, camera_to_world=view.camera.camera_to_world @ np.linalg.matrix_power(quarter_turn, turns)
    )


def _ignored_fraction(view: View, resized: Camera) -> NDArray[np.float32]:
    """Return how much of each of `resized`'s pixels the view's mask hides. The mask may be of any size of its shape."""
    assert view.mask is not None
    camera, size = view.camera, image_size(view.mask)
    if not camera.scales_to(size, max(size) / max(camera.width, camera.height)):
        raise UserError(
            f"The mask {view.mask} is {size[0]}×{size[1]}, but its camera is {camera.width}×{camera.height}.",
            "Make it again at the size of its image.",
        )
    pixels = read_rgba(view.mask)
    brightness = np.minimum(np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2]), pixels[..., 3])
    # A black and white mask is split at mid-grey, which tolerates JPEG noise. A dark one holds labels: 0, 1, 2...
    marked = brightness > (127 if brightness.max() > 127 else 0)
    # instant-ngp's dynamic masks mark the pixels to ignore, and all other masks mark the pixels to use.
    ignored = marked if view.mask.name.startswith(DYNAMIC_MASK_PREFIX) else ~marked
    full_size = Image.fromarray(ignored.astype(np.float32))
    return np.asarray(full_size.resize((resized.width, resized.height), Image.Resampling.BOX))


def oriented_size(view: View, stored_size: tuple[int, int]) -> tuple[int, int]:
    """Return the image's size in the orientation that its camera assumes.

    COLMAP, nerfstudio and instant-ngp ignore EXIF and take pixels as they are stored, but other tools apply it. So the
    EXIF rotation counts only if the camera is portrait and the stored image is landscape, or the reverse.
    """
    width, height = stored_size
    orientations_differ = (width - height) * (view.camera.width - view.camera.height) < 0
    return (height, width) if orientations_differ and exif_quarter_turn(view.image) is not None else stored_size


def size_mismatch_error(view: View, size: tuple[int, int]) -> UserError:
    return UserError(
        f"{view.image} is {size[0]}×{size[1]}, but its camera is {view.camera.width}×{view.camera.height}.",
        "Restore the original image.",
        Hint("To train on smaller images, use {downscale}."),
    )


def _to_rgba(pixels: Pixels, turn: Image.Transpose | None, size: tuple[int, int] | None) -> Pixels:
    """Convert RGB or RGBA pixels to RGBA, transposed by `turn` and resized to `size` if those are given."""
    if turn is None and pixels.shape[2] == 4 and size in (None, pixels.shape[1::-1]):
        return pixels
    image = Image.fromarray(pixels) if turn is None else Image.fromarray(pixels).transpose(turn)
    # Pillow averages RGBA premultiplied, so the colour under transparent pixels does not leak.
    return np.asarray(image.resize(size or image.size, Image.Resampling.BOX).convert("RGBA"))


def write_png(path: Path, pixels: Pixels) -> None:
    """Write a PNG atomically. This is three times as fast as Pillow's fastest setting, and the file is no larger."""
    up, run_length = imagecodecs.PNG.FILTER.UP, imagecodecs.PNG.STRATEGY.RLE
    with atomic_write(path) as temp_file:
        temp_file.write_bytes(
            imagecodecs.png_encode(np.ascontiguousarray(pixels), level=1, filter=up, strategy=run_length)
        )


def write_tiff(path: Path, values: NDArray[np.float32]) -> None:
    with atomic_write(path) as temp_file:
        Image.fromarray(values).save(temp_file)


def on_background(pixels: Pixels, background: tuple[float, float, float] = (1.0, 1.0, 1.0)) -> NDArray[np.float32]:
    """Composite RGBA bytes over a background colour, and return RGB in [0, 1]."""
    rgba = pixels.astype(np.float32) / np.float32(255)
    colour, alpha = rgba[..., :3], rgba[..., 3:]
    return np.asarray(colour * alpha + (1 - alpha) * np.array(background, np.float32), np.float32)

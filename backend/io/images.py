"""The images of views, and writing images. In memory one is [height, width, 4] bytes: sRGB with straight alpha."""

from pathlib import Path

import imagecodecs
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...datasets.dataset import View
from ...datasets.errors import UserError
from ...datasets.files import atomic_write
from ...datasets.formats.instant_ngp import DYNAMIC_MASK_PREFIX
from .image_decode import decode, image_size, quarter_turn

Pixels = NDArray[np.uint8]


def read_rgba(path: Path) -> Pixels:
    return _fitted(decode(path), None, None)


def read_view(view: View, downscale: int) -> Pixels:
    """The view's image, at the size of `view.camera.downscaled(downscale)`."""
    stored, small = image_size(view.image), view.camera.downscaled(downscale)
    if (size := size_as_seen(view, stored)) != (view.camera.width, view.camera.height):
        raise mismatch(view, size)
    turn = None if size == stored else quarter_turn(view.image)
    return _fitted(decode(view.image, downscale), turn, (small.width, small.height))


def read_mask(view: View, downscale: int) -> NDArray[np.bool_] | None:
    """Which pixels of `read_view` to use, or None for all. A mask may have any size that has its image's shape."""
    if view.mask is None:
        return None
    camera, small, size = view.camera, view.camera.downscaled(downscale), image_size(view.mask)
    if not camera.scales_to(size, max(size) / max(camera.width, camera.height)):
        raise UserError(
            f"The mask {view.mask} is {size[0]}×{size[1]}, but its camera is {camera.width}×{camera.height}. "
            "Make it again at the size of its image."
        )
    pixels = read_rgba(view.mask)
    level = np.minimum(np.maximum(np.maximum(pixels[..., 0], pixels[..., 1]), pixels[..., 2]), pixels[..., 3])
    marked = level > (127 if level.max() > 127 else 0)  # JPEG's noise lies about 0 and 255, and labels are 0, 1, 2...
    ignored = marked if view.mask.name.startswith(DYNAMIC_MASK_PREFIX) else ~marked
    # A smaller pixel is used only if none of its colour comes from an ignored one.
    share = Image.fromarray(ignored.astype(np.float32)).resize((small.width, small.height), Image.Resampling.BOX)
    return np.asarray(share) == 0


def size_as_seen(view: View, stored: tuple[int, int]) -> tuple[int, int]:
    """COLMAP, nerfstudio and instant-ngp take pixels as they are stored, whatever the EXIF says. Tools that obey it
    are known by a camera that is upright where its photo lies on its side, or the reverse."""
    crosswise = (stored[0] - stored[1]) * (view.camera.width - view.camera.height) < 0
    return (stored[1], stored[0]) if crosswise and quarter_turn(view.image) is not None else stored


def mismatch(view: View, size: tuple[int, int]) -> UserError:
    return UserError(
        f"{view.image} is {size[0]}×{size[1]}, but its camera is {view.camera.width}×{view.camera.height}. "
        "Restore the original image; --downscale trains on smaller ones."
    )


def _fitted(pixels: Pixels, turn: Image.Transpose | None, size: tuple[int, int] | None) -> Pixels:
    """RGBA from RGB or RGBA, turned and resized if need be."""
    if turn is None and pixels.shape[2] == 4 and size in (None, pixels.shape[1::-1]):
        return pixels
    image = Image.fromarray(pixels) if turn is None else Image.fromarray(pixels).transpose(turn)
    # Pillow averages RGBA premultiplied, so the colour under transparent pixels does not leak.
    return np.asarray(image.resize(size or image.size, Image.Resampling.BOX).convert("RGBA"))


def write_png(path: Path, pixels: Pixels) -> None:
    """Three times as quick as Pillow at its quickest, and no larger."""
    options = {"level": 1, "filter": imagecodecs.PNG.FILTER.UP, "strategy": imagecodecs.PNG.STRATEGY.RLE}
    with atomic_write(path) as draft:
        draft.write_bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels), **options))


def write_tiff(path: Path, values: NDArray[np.float32]) -> None:
    with atomic_write(path) as draft:
        Image.fromarray(values).save(draft)


def on_background(pixels: Pixels, background: tuple[float, float, float] = (1.0, 1.0, 1.0)) -> NDArray[np.float32]:
    """RGB in [0, 1]."""
    rgba = pixels.astype(np.float32) / np.float32(255)
    colour, alpha = rgba[..., :3], rgba[..., 3:]
    return np.asarray(colour * alpha + (1 - alpha) * np.array(background, np.float32), np.float32)

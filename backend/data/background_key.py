"""Colour keying, for images with no alpha that show a subject in front of one flat colour.

The keyed alpha is only a guess, since part of the subject may have the key colour. The visual hull allows for that.
"""

import quadrants as qd
import torch
from torch import Tensor

from ...datasets.cameras import Camera
from ..core.scene_space import Vector, vector_from
from ..runtime.kernels import Bytes3, Ints3

TOLERANCE = 2  # out of 255 in each channel, to allow for dither and JPEG artefacts
MIN_FLAT_FRACTION = 0.7  # this much of the images' borders must have the key colour
TRANSPARENT, UNKNOWN, OPAQUE = 0, 128, 255  # the alpha values that keying writes


def border_pixels(pixels: Tensor, cameras: list[Camera]) -> Tensor:
    """Return the RGBA bytes [n, 4] along the four edges of up to 64 of the images."""
    stride = -(-len(cameras) // 64)
    images = (image[: c.height, : c.width] for image, c in zip(pixels[::stride], cameras[::stride], strict=True))
    return torch.cat([edge for image in images for edge in (image[0], image[-1], image[:, 0], image[:, -1])])


def find_key_colour(pixels: Tensor, cameras: list[Camera]) -> Vector | None:
    """Return the flat colour that fills most of the images' borders, if there is one."""
    border = border_pixels(pixels, cameras)[:, :3].int()
    colour = border.median(0).values
    flat = ((border - colour).abs().amax(1) <= TOLERANCE).float().mean()
    return vector_from(colour.cpu().numpy() / 255) if flat >= MIN_FLAT_FRACTION else None


def key_out(pixels: Tensor, key_colour: Vector, foreground: Tensor) -> None:
    """Overwrite the alpha of `pixels`, and set `foreground` for the tiles that are not wholly of the key colour.

    A pixel of the key colour becomes TRANSPARENT. Any other becomes OPAQUE, unless its tile also has the key colour:
    then it may lie on the subject's soft edge, and becomes UNKNOWN.
    """
    red, green, blue = (round(channel * 255) for channel in key_colour)
    _key_out(pixels.view(torch.int32)[..., 0], red, green, blue, foreground.view(torch.uint8))


@qd.kernel(fastcache=True)
def _key_out(pixels: Ints3, red: int, green: int, blue: int, foreground: Bytes3) -> None:
    """Each pixel is one 32-bit word, with red in its lowest byte."""
    qd.loop_config(block_dim=512)
    for view, tile_y, tile_x in foreground:
        tile_size = pixels.shape[1] // foreground.shape[1]
        subject_bits, bit = 0, 0  # one bit for each pixel of the tile, set where it differs from the key colour
        for row in range(tile_size):
            for column in range(tile_size):
                rgba = pixels[view, tile_y * tile_size + row, tile_x * tile_size + column]
                error = qd.max(abs((rgba & 255) - red), abs((rgba >> 8 & 255) - green), abs((rgba >> 16 & 255) - blue))
                subject_bits |= int(error > TOLERANCE and rgba != 0) << bit  # a word of zeros is padding
                bit += 1
        foreground[view, tile_y, tile_x] = qd.u8(subject_bits != 0)
        alpha, bit = qd.select(subject_bits == (1 << bit) - 1, OPAQUE, UNKNOWN), 0
        for row in range(tile_y * tile_size, (tile_y + 1) * tile_size):
            for column in range(tile_x * tile_size, (tile_x + 1) * tile_size):
                rgb = pixels[view, row, column] & 0xFFFFFF
                pixels[view, row, column] = rgb | qd.select(subject_bits >> bit & 1, alpha, TRANSPARENT) << 24
                bit += 1

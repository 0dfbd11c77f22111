"""Images with no alpha, of a subject before one flat colour. That colour stands in for alpha, as a hint."""

import quadrants as qd
import torch
from torch import Tensor

from ...datasets.cameras import Camera
from ..core.scene_space import Vector, vector_from
from ..runtime.kernels import Bytes3, Ints3

TOLERANCE = 2  # of a byte, for dither and JPEG
FLAT_SHARE = 0.7  # of the images' borders
CLEAR, UNKNOWN, SOLID = 0, 128, 255


def border_pixels(pixels: Tensor, cameras: list[Camera]) -> Tensor:
    """[n, 4] bytes from the edges of up to 64 views."""
    stride = -(-len(cameras) // 64)
    images = (image[: c.height, : c.width] for image, c in zip(pixels[::stride], cameras[::stride], strict=True))
    return torch.cat([edge for image in images for edge in (image[0], image[-1], image[:, 0], image[:, -1])])


def find_backdrop(pixels: Tensor, cameras: list[Camera]) -> Vector | None:
    border = border_pixels(pixels, cameras)[:, :3].int()
    colour = border.median(0).values
    flat = ((border - colour).abs().amax(1) <= TOLERANCE).float().mean()
    return vector_from(colour.cpu().numpy() / 255) if flat >= FLAT_SHARE else None


def key_out(pixels: Tensor, backdrop: Vector, covered: Tensor) -> None:
    """Set alpha to CLEAR on the backdrop, SOLID in tiles with none of it and else UNKNOWN, and mark `covered` anew."""
    red, green, blue = (round(channel * 255) for channel in backdrop)
    _key(pixels.view(torch.int32)[..., 0], red, green, blue, covered.view(torch.uint8))


@qd.kernel(fastcache=True)
def _key(words: Ints3, red: int, green: int, blue: int, covered: Bytes3) -> None:
    qd.loop_config(block_dim=512)
    for view, down, across in covered:
        side, differing, count = words.shape[1] // covered.shape[1], 0, 0  # a bit for each pixel that is not backdrop
        for row in range(side):
            for column in range(side):
                word = words[view, down * side + row, across * side + column]
                gap = qd.max(abs((word & 255) - red), abs((word >> 8 & 255) - green), abs((word >> 16 & 255) - blue))
                differing |= int(gap > TOLERANCE and word != 0) << count  # padding is zeros
                count += 1
        covered[view, down, across] = qd.u8(differing != 0)
        alpha, count = qd.select(differing == (1 << count) - 1, SOLID, UNKNOWN), 0
        for row in range(down * side, (down + 1) * side):
            for column in range(across * side, (across + 1) * side):
                kept = words[view, row, column] & 0xFFFFFF
                words[view, row, column] = kept | qd.select(differing >> count & 1, alpha, CLEAR) << 24
                count += 1

"""The training images as the rasteriser takes them: one whole view at a time, at its full size or reduced."""

from dataclasses import replace

import numpy as np
import quadrants as qd
import torch
from torch import Tensor

from ...core.scene_space import NO_FAR_BOUND
from ...data.training_images import TILE, TrainingImages
from ...runtime.kernels import Bytes, Ints
from .rasteriser import TrainingView
from .screen_space import NEAR_PLANE, splat_camera

MIN_REDUCED_SIDE = 64  # in pixels


class TrainingViews:
    def __init__(self, images: TrainingImages, linear_light: bool = False) -> None:
        """`images` have their cameras in the field's coordinates."""
        self.images, self.pixels_per_view = images, images.subject_pixels / len(images.cameras)
        self.linear_light = linear_light
        self._cameras: dict[tuple[int, int], Tensor] = {}
        self._layout = images.tile_layout.tolist()
        self.drop_left_out()

    def drop_left_out(self) -> None:
        self.in_use = np.flatnonzero(~self.images.left_out.cpu().numpy())

    def in_turn(self, step: int) -> int:
        """Return the view for a step. Each epoch takes all the views, in a random order."""
        epoch, place = divmod(step, len(self.in_use))
        return int(np.random.default_rng(epoch).permutation(self.in_use)[place])

    def view(self, index: int, downscale: int) -> tuple[TrainingView, int]:
        """Return a view and its true downscale, which is less for a small image. Reducing one takes a millisecond."""
        camera, (first, rows, columns) = self.images.cameras[index], self._layout[index]
        downscale = max(min(downscale, min(camera.width, camera.height) // MIN_REDUCED_SIDE), 1)
        width, height = camera.width // downscale, camera.height // downscale
        if (index, downscale) not in self._cameras:
            reduced = replace(camera, width=width * downscale, height=height * downscale).resized(width, height)
            self._cameras[index, downscale] = splat_camera(reduced, NEAR_PLANE, NO_FAR_BOUND, None, self.linear_light)
        tiles = slice(first, first + rows * columns)
        pixels, unmasked = self.images.pixels[tiles], self.images.unmasked[tiles]
        if downscale > 1:
            full, across = (pixels.view(-1), unmasked.view(torch.uint8), columns), -(-width // TILE)
            pixels = pixels.new_empty(across * -(-height // TILE), TILE**2)
            unmasked = unmasked.new_empty(len(pixels))
            keyed = self.images.key_colour is not None
            _reduce(*full, downscale, keyed, width, height, pixels.view(-1), unmasked.view(torch.uint8))
        return TrainingView(self._cameras[index, downscale], pixels, unmasked), downscale


@qd.kernel(fastcache=True)
def _reduce(
    pixels: Ints,
    unmasked: Bytes,
    columns: int,
    factor: int,
    keyed: int,
    width: int,
    height: int,
    reduced: Ints,
    reduced_unmasked: Bytes,
) -> None:
    """Average squares of pixels. Colours are weighted by alpha, unless they already show a keyed background."""
    qd.loop_config(block_dim=256)
    for tile in range(reduced_unmasked.shape[0]):
        across, is_unmasked = (width + 3) >> 2, 1
        for pixel in range(TILE * TILE):
            left = qd.min(tile % across * TILE + (pixel & 3), width - 1) * factor
            top = qd.min(tile // across * TILE + (pixel >> 2), height - 1) * factor
            red, green, blue, alpha, total = 0, 0, 0, 0, 0
            for y in range(top, top + factor):
                for x in range(left, left + factor):
                    source = (y >> 2) * columns + (x >> 2)
                    word = pixels[source * TILE * TILE + (y & 3) * TILE + (x & 3)]
                    weight = qd.select(keyed, 1, word >> 24 & 255)
                    red, green = red + (word & 255) * weight, green + (word >> 8 & 255) * weight
                    blue, alpha, total = blue + (word >> 16 & 255) * weight, alpha + (word >> 24 & 255), total + weight
                    is_unmasked = is_unmasked & unmasked[source]
            scale = 1 / qd.max(total, 1)
            rgb = int(red * scale + 0.5) | int(green * scale + 0.5) << 8 | int(blue * scale + 0.5) << 16
            reduced[tile * TILE * TILE + pixel] = rgb | int(alpha / (factor * factor) + 0.5) << 24
        reduced_unmasked[tile] = qd.u8(is_unmasked)

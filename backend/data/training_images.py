"""The training images and their cameras, held in the device's memory.

Images are divided into tiles of 4×4 pixels. The silhouette, the masks and the training error are kept for each tile.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import quadrants as qd
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...datasets.cameras import Array, Camera
from ...datasets.dataset import View
from ...datasets.errors import UserError
from ..core.projection import camera_table
from ..core.scene_space import SceneSpace, Vector
from ..io.images import read_mask, read_view
from ..runtime.events import Job, Notice, ProgressCounter
from ..runtime.kernels import Floats, Ints
from .background_key import find_key_colour, key_out

TILE = 4  # the side of a tile, in pixels


@dataclass(frozen=True)
class TrainingImages:
    cameras: list[Camera]
    pixels: Tensor  # [views, height, width, 4] RGBA bytes. Each image is padded with zeros to the largest one's tiles
    foreground: Tensor  # [views, height / TILE, width / TILE] bool: the tile may show some of the subject
    has_alpha: bool  # alpha tells the subject from the background, whether it came from the files or from keying
    unmasked: Tensor | None = None  # shaped like `foreground`: no mask hides any of the tile. None without masks
    key_colour: Vector | None = None  # the background colour that was keyed out: see `background_key.py`

    def in_field_coordinates(self, space: SceneSpace) -> Self:
        return replace(self, cameras=[space.to_field(camera) for camera in self.cameras])

    @cached_property
    def camera_table(self) -> Tensor:
        return camera_table(self.cameras, self.pixels.device)

    @property
    def subject_pixels(self) -> float:
        """The number of pixels in the foreground tiles of all the views."""
        return float(self.foreground.sum()) * TILE**2

    def pixel_size_at(self, point: Array) -> float:
        """Return the width of a pixel's footprint at `point`, as the median over the cameras."""
        distances = [1.0 if c.orthographic else np.linalg.norm(c.position - point) for c in self.cameras]
        return float(np.median([distance / c.focal_x for distance, c in zip(distances, self.cameras, strict=True)]))

    def targets(self, views: Tensor, columns: Tensor, rows: Tensor, background: Vector) -> Tensor:
        """Return [pixels, 4]: each pixel's colour over `background`, and its alpha, or -1 where that is unknown."""
        _, height, width, _ = self.pixels.shape
        rgba = self.pixels.view(torch.int32).flatten()[(views.long() * height + rows) * width + columns]
        targets = torch.empty(len(rgba), 4, device=rgba.device)
        _composite(rgba, *background, self.key_colour is not None, targets.view(-1))
        return targets


@qd.kernel(fastcache=True)
def _composite(rgba: Ints, red: float, green: float, blue: float, keyed: int, targets: Floats) -> None:
    """A keyed image already shows its background, so its colours are used as they are."""
    qd.loop_config(block_dim=512)
    for ray in range(rgba.shape[0]):
        alpha, background = (rgba[ray] >> 24 & 255) / 255, qd.Vector([red, green, blue])
        for channel in qd.static(range(3)):
            colour = (rgba[ray] >> 8 * channel & 255) / 255
            targets[4 * ray + channel] = qd.select(keyed, colour, colour * alpha + background[channel] * (1 - alpha))
        targets[4 * ray + 3] = qd.select(keyed and 0.1 < alpha < 0.9, -1.0, alpha)


def load_training_images(views: list[View], downscale: int, device: torch.device) -> Job[TrainingImages]:
    """Decode the images and masks, leave out blank images, and key out a flat background if there is no alpha."""
    cameras = [view.camera.downscaled(downscale) for view in views]
    if (smallest := min(min(camera.width, camera.height) for camera in cameras)) < TILE:
        raise UserError(
            f"At 1/{downscale} of their size, images are {smallest} pixels a side.", f"Give at least {TILE}."
        )
    tiles_y = -(-max(camera.height for camera in cameras) // TILE)
    tiles_x = -(-max(camera.width for camera in cameras) // TILE)
    pixels = torch.zeros(len(views), tiles_y * TILE, tiles_x * TILE, 4, dtype=torch.uint8, device="cpu")
    foreground, masked = np.zeros((2, len(views), tiles_y, tiles_x), bool)

    def load(index: int) -> bool:
        """Fill in one view, and return whether it has a fully transparent pixel."""
        image, padded = read_view(views[index], downscale), pixels[index].numpy()
        padded[: image.shape[0], : image.shape[1]] = image
        visible = padded.view(np.uint32)[..., 0] >= 1 << 24  # alpha is the top byte
        foreground[index] = _any_in_tile(visible)
        if (mask := read_mask(views[index], downscale)) is not None:
            ignored = np.zeros_like(visible)
            ignored[: mask.shape[0], : mask.shape[1]] = ~mask
            masked[index] = _any_in_tile(ignored)
        return not visible[: image.shape[0], : image.shape[1]].all()

    has_alpha, counter = False, ProgressCounter("Loading images", len(views))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for has_transparency in pool.map(load, range(len(views))):
            has_alpha |= has_transparency
            yield counter.advance()

    # A blank image is nearly always a failed render, and would carve the whole visual hull away.
    kept = foreground.any((1, 2))
    if not kept.any():
        raise UserError(f"Every training image, such as {views[0].image}, is fully transparent.", "Capture them again.")
    if not kept.all():
        names = ", ".join(view.image.name for view, is_kept in zip(views, kept, strict=True) if not is_kept)
        yield Notice(f"Leaving out fully transparent images: {names}")
        cameras = [camera for camera, is_kept in zip(cameras, kept, strict=True) if is_kept]
        pixels, foreground, masked = pixels[torch.from_numpy(kept)], foreground[kept], masked[kept]
    if not (foreground & ~masked).any():
        raise UserError(f"The masks, such as {views[0].mask}, hide everything.", "Black marks what is to be ignored.")

    pixels = pixels.to(device)
    foreground_tiles, masked_tiles = torch.from_numpy(foreground).to(device), torch.from_numpy(masked).to(device)
    if key_colour := None if has_alpha else find_key_colour(pixels, cameras):
        key_out(pixels, key_colour, foreground_tiles)
    return TrainingImages(
        cameras,
        pixels,
        foreground=foreground_tiles | masked_tiles,  # the subject may be behind a mask
        has_alpha=has_alpha or key_colour is not None,
        unmasked=~masked_tiles if masked.any() else None,
        key_colour=key_colour,
    )


def _any_in_tile(flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    tile_rows = flags.view(np.uint32)  # four flags, which are one row of a tile, make one word
    return np.bitwise_or.reduce(tile_rows.reshape(-1, TILE, tile_rows.shape[1]), 1) != 0

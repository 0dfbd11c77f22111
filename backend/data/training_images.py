"""The training views in memory."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import quadrants as qd
import torch
from numpy.typing import NDArray
from torch import Tensor

from ...datasets.cameras import Array, Camera
from ...datasets.dataset import View
from ...datasets.errors import UserError
from ..core.rays import camera_table
from ..core.scene_space import Vector
from ..io.images import read_mask, read_view
from ..runtime.events import Job, Notice, ProgressCounter
from ..runtime.kernels import Floats, Ints
from .background_key import find_backdrop, key_out

TILE = 4  # pixels a side of the squares in which coverage and error are tracked


@dataclass(frozen=True)
class TrainingImages:
    cameras: list[Camera]
    pixels: Tensor  # [views, height, width, 4] bytes, padded with zeros to whole tiles of the largest view
    covered: Tensor  # [views, height / TILE, width / TILE] bool: the tile shows some of the subject
    has_alpha: bool
    usable: Tensor | None = None  # like `covered`: no mask hides any of the tile. None if there are no masks
    backdrop: Vector | None = (
        None  # the flat colour behind a subject with no alpha. Alpha is then `backdrop.py`'s guess
    )

    @cached_property
    def table(self) -> Tensor:
        return camera_table(self.cameras, self.pixels.device)

    @property
    def subject_pixels(self) -> float:
        return float(self.covered.sum()) * TILE**2

    def footprint_at(self, point: Array) -> float:
        """The width that a typical pixel covers around `point`."""
        distances = [1.0 if c.orthographic else np.linalg.norm(c.position - point) for c in self.cameras]
        return float(np.median([distance / c.focal_x for distance, c in zip(distances, self.cameras, strict=True)]))

    def targets(self, views: Tensor, columns: Tensor, rows: Tensor, background: Vector) -> Tensor:
        """[rays, 4]: the pixels' colour on `background`, and their alpha, which is negative where it is unknown."""
        _, height, width, _ = self.pixels.shape
        words = self.pixels.view(torch.int32).flatten()[(views.long() * height + rows) * width + columns]
        targets = torch.empty(len(words), 4, device=words.device)
        _composite(words, *background, self.backdrop is not None, targets.view(-1))
        return targets


@qd.kernel(fastcache=True)
def _composite(words: Ints, red: float, green: float, blue: float, keyed: int, targets: Floats) -> None:
    qd.loop_config(block_dim=512)
    for ray in range(words.shape[0]):
        alpha, background = (words[ray] >> 24 & 255) / 255, qd.Vector([red, green, blue])
        for channel in qd.static(range(3)):
            colour = (words[ray] >> 8 * channel & 255) / 255
            targets[4 * ray + channel] = qd.select(keyed, colour, colour * alpha + background[channel] * (1 - alpha))
        targets[4 * ray + 3] = qd.select(keyed and 0.1 < alpha < 0.9, -1.0, alpha)


def load_training_images(views: list[View], downscale: int, device: torch.device) -> Job[TrainingImages]:
    cameras = [view.camera.downscaled(downscale) for view in views]
    if (smallest := min(min(camera.width, camera.height) for camera in cameras)) < TILE:
        raise UserError(f"At 1/{downscale} of their size, images are {smallest} pixels a side. Give at least {TILE}.")
    tiles_down, tiles_across = (
        -(-max(sizes) // TILE) for sizes in zip(*((c.height, c.width) for c in cameras), strict=True)
    )
    pixels = torch.zeros(len(views), tiles_down * TILE, tiles_across * TILE, 4, dtype=torch.uint8, device="cpu")
    covered, masked = np.zeros((2, len(views), tiles_down, tiles_across), bool)

    def load(number: int) -> bool:
        image, padded = read_view(views[number], downscale), pixels[number].numpy()
        padded[: image.shape[0], : image.shape[1]] = image
        shown = padded.view(np.uint32)[..., 0] >= 1 << 24
        covered[number] = _any_in_tile(shown)
        if (mask := read_mask(views[number], downscale)) is not None:
            hidden = np.zeros_like(shown)
            hidden[: mask.shape[0], : mask.shape[1]] = ~mask
            masked[number] = _any_in_tile(hidden)
        return not shown[: image.shape[0], : image.shape[1]].all()

    has_alpha, counter = False, ProgressCounter("Loading images", len(views))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for transparent in pool.map(load, range(len(views))):
            has_alpha |= transparent
            yield counter.advance()

    # A blank frame is nearly always a failed render, and would carve the whole subject away.
    shown = covered.any((1, 2))
    if not shown.any():
        raise UserError(f"Every training image, such as {views[0].image}, is fully transparent. Capture them again.")
    if not shown.all():
        names = ", ".join(view.image.name for view, used in zip(views, shown, strict=True) if not used)
        yield Notice(f"Leaving out fully transparent images: {names}")
        cameras = [camera for camera, used in zip(cameras, shown, strict=True) if used]
        pixels, covered, masked = pixels[torch.from_numpy(shown)], covered[shown], masked[shown]
    if not (covered & ~masked).any():
        raise UserError(f"The masks, such as {views[0].mask}, hide everything. Black marks what is to be ignored.")
    pixels, tiles, hidden = pixels.to(device), torch.from_numpy(covered).to(device), torch.from_numpy(masked).to(device)
    if backdrop := None if has_alpha else find_backdrop(pixels, cameras):
        key_out(pixels, backdrop, tiles)
    # The subject may be behind a mask, so the hull must take it as covered.
    usable = ~hidden if masked.any() else None
    return TrainingImages(cameras, pixels, tiles | hidden, has_alpha or backdrop is not None, usable, backdrop)


def _any_in_tile(flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    words = flags.view(np.uint32)  # a row of a tile
    return np.bitwise_or.reduce(words.reshape(-1, TILE, words.shape[1]), 1) != 0

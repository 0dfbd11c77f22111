"""The training views in memory."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from ..datasets.cameras import Array, Camera
from ..datasets.dataset import View
from ..datasets.errors import UserError
from .events import Job, Notice, Tally
from .images import read_view
from .rays import camera_table

TILE = 4  # pixels a side of the squares in which coverage and error are tracked


@dataclass(frozen=True)
class TrainingSet:
    cameras: list[Camera]
    pixels: Tensor  # [views, height, width, 4] bytes, padded with zeros to whole tiles of the largest view
    covered: Tensor  # [views, height / TILE, width / TILE] bool: the tile shows some of the subject
    has_alpha: bool

    @cached_property
    def table(self) -> Tensor:
        return camera_table(self.cameras, self.pixels.device)

    def footprint_at(self, point: Array) -> float:
        """The width that a typical pixel covers around `point`."""
        distances = [1.0 if c.orthographic else np.linalg.norm(c.position - point) for c in self.cameras]
        return float(np.median([distance / c.focal_x for distance, c in zip(distances, self.cameras, strict=True)]))

    def targets(self, views: Tensor, columns: Tensor, rows: Tensor) -> Tensor:
        """[rays, 4]: the pixels' colour on white, and their alpha."""
        _, height, width, _ = self.pixels.shape
        words = self.pixels.view(torch.int32).flatten()[(views.long() * height + rows) * width + columns]
        rgba = words.view(torch.uint8).view(-1, 4) / 255
        rgba[:, :3].sub_(1).mul_(rgba[:, 3:]).add_(1)
        return rgba


def load_training_set(views: list[View], downscale: int, device: torch.device) -> Job[TrainingSet]:
    cameras = [view.camera.downscaled(downscale) for view in views]
    tiles_down, tiles_across = (
        -(-max(sizes) // TILE) for sizes in zip(*((c.height, c.width) for c in cameras), strict=True)
    )
    pixels = torch.zeros(len(views), tiles_down * TILE, tiles_across * TILE, 4, dtype=torch.uint8, device="cpu")
    covered = np.zeros((len(views), tiles_down, tiles_across), bool)

    def load(number: int) -> bool:
        image, padded = read_view(views[number], downscale), pixels[number].numpy()
        padded[: image.shape[0], : image.shape[1]] = image
        strips = padded[..., 3].reshape(tiles_down, TILE, -1).max(1)
        covered[number] = strips.reshape(tiles_down, tiles_across, TILE).any(2)
        return bool(image[..., 3].min() == 0)

    has_alpha, tally = False, Tally("Loading images", len(views))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for transparent in pool.map(load, range(len(views))):
            has_alpha |= transparent
            yield tally.advance()

    # A blank frame is nearly always a failed render, and would carve the whole subject away.
    shown = covered.any((1, 2))
    if not shown.any():
        raise UserError(f"Every training image, such as {views[0].image}, is fully transparent. Capture them again.")
    if not shown.all():
        names = ", ".join(view.image.name for view, used in zip(views, shown, strict=True) if not used)
        yield Notice(f"Leaving out fully transparent images: {names}")
        cameras = [camera for camera, used in zip(cameras, shown, strict=True) if used]
        pixels, covered = pixels[torch.from_numpy(shown)], covered[shown]
    return TrainingSet(cameras, pixels.to(device), torch.from_numpy(covered).to(device), has_alpha)

"""Datasets for anyone's own torch code. No kernel runs here, so they work in a DataLoader's workers."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from ...datasets.cameras import Camera
from ...datasets.dataset import View
from ..config.train import Split
from ..config.validation import require_choice, require_positive
from ..io.dataset_loader import read_dataset, scored_views
from ..io.images import read_mask, read_view
from .running import PathLike

WHITE = (1.0, 1.0, 1.0)


class Pixels(TypedDict):
    """For each pixel. The point that it sees at camera z is origin + z * direction."""

    origins: Tensor  # [..., 3]
    directions: Tensor  # [..., 3]
    rgb: Tensor  # [..., 3]: sRGB in [0, 1], on the background
    alpha: Tensor  # [...]
    mask: Tensor  # [...] bool: false where the dataset says to ignore the pixel


class ViewPixels(Pixels):
    camera_to_world: Tensor  # [4, 4], with OpenGL's axes
    intrinsics: Tensor  # [3, 3], in pixels


class ViewDataset(Dataset[ViewPixels]):
    """An item is one whole view [height, width], read when it is asked for."""

    def __init__(
        self,
        folder: PathLike,
        split: Split = "train",
        *,
        downscale: int = 1,
        background: tuple[float, float, float] = WHITE,
        train_on_all: bool = False,
    ) -> None:
        require_choice("split", split, Split)
        require_positive("downscale", downscale)
        self.views: list[View] = scored_views(read_dataset(Path(folder), train_on_all), split, Path(folder))[1]
        self.cameras = [view.camera.downscaled(downscale) for view in self.views]
        self.downscale, self.background = downscale, background

    def __len__(self) -> int:
        return len(self.views)

    def __getitem__(self, index: int) -> ViewPixels:
        camera = self.cameras[index]
        pose, parallel = torch.from_numpy(camera.camera_to_world).float(), torch.tensor(camera.orthographic)
        lens = [[camera.focal_x, 0, camera.centre_x], [0, camera.focal_y, camera.centre_y], [0, 0, 1]]
        pixels = _pixels(self.stored(index), _plane(camera), pose, parallel, self.background)
        return {**pixels, "camera_to_world": pose, "intrinsics": pose.new_tensor(lens)}

    def stored(self, index: int) -> Tensor:
        """[height, width, 5] bytes: straight RGBA, and 1 where the pixel is to be used."""
        rgba, mask = read_view(self.views[index], self.downscale), read_mask(self.views[index], self.downscale)
        return torch.from_numpy(np.dstack([rgba, np.ones(rgba.shape[:2], bool) if mask is None else mask]))


class RayDataset(Dataset[Pixels]):
    """Every pixel of `views`, held in 5 bytes each. Index it with a number, or with many at once for a batch."""

    def __init__(self, views: ViewDataset) -> None:
        cameras, self.background = views.cameras, views.background
        self._starts = torch.tensor([0, *(camera.width * camera.height for camera in cameras)]).cumsum(0)
        self._stored = torch.empty(int(self._starts[-1]), 5, dtype=torch.uint8)

        def load(number: int) -> None:
            self._stored[self._starts[number] : self._starts[number + 1]] = views.stored(number).flatten(0, 1)

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(load, range(len(views))))
        self._poses = torch.from_numpy(np.array([camera.camera_to_world[:3] for camera in cameras], np.float32))
        self._parallel = torch.tensor([camera.orthographic for camera in cameras])
        # Views nearly always share their lens, and so one table of its rays.
        lenses = {_lens(camera): camera for camera in cameras}
        planes = [_plane(camera).flatten(0, 1) for camera in lenses.values()]
        starts = dict(zip(lenses, np.cumsum([0, *map(len, planes)]).tolist(), strict=False))
        self._planes, self._plane_starts = torch.cat(planes), torch.tensor([starts[_lens(each)] for each in cameras])

    def __len__(self) -> int:
        return len(self._stored)

    def __getitem__(self, index: int | list[int] | Tensor) -> Pixels:
        chosen = torch.as_tensor(index, device=self._starts.device)
        stored, chosen = self._stored[chosen], chosen % len(self)
        view = torch.searchsorted(self._starts, chosen, right=True) - 1
        plane = self._planes[self._plane_starts[view] + chosen - self._starts[view]]
        return _pixels(stored, plane, self._poses[view], self._parallel[view], self.background)


def _lens(camera: Camera) -> tuple[object, ...]:
    return tuple(value for name, value in vars(camera).items() if name != "camera_to_world")


def _plane(camera: Camera) -> Tensor:
    centres = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), -1) + 0.5
    return torch.from_numpy(camera.normalised_coordinates(centres)).float()


def _pixels(stored: Tensor, plane: Tensor, pose: Tensor, parallel: Tensor, background: tuple[float, ...]) -> Pixels:
    right, up, back, position = pose[..., :3, :].unbind(-1)
    sideways, parallel = right * plane[..., :1] + up * plane[..., 1:], parallel[..., None]
    colour, alpha = (stored[..., :4] / 255).split([3, 1], -1)
    return {
        "origins": position + sideways * parallel,
        "directions": sideways * ~parallel - back,
        "rgb": torch.lerp(colour.new_tensor(background), colour, alpha),
        "alpha": alpha[..., 0],
        "mask": stored[..., 4] > 0,
    }

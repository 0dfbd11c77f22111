"""torch Datasets of views and rays, for the user's own models.

They run no Quadrants kernels, so they work in a DataLoader's worker processes.
"""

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
MAX_FLOAT32_DISTANCE = 200  # Within this many of its own widths from the origin, a rig is exact to 1 part in 80,000.


class PixelRays(TypedDict):
    """The ray and colour of each pixel. Directions are not unit: the point at depth z is origin + z * direction."""

    origins: Tensor  # [..., 3]: float64 if float32 would move the cameras, as at map coordinates
    directions: Tensor  # [..., 3]
    rgb: Tensor  # [..., 3]: sRGB in [0, 1], on the background
    alpha: Tensor  # [...]
    mask: Tensor  # [...] bool: false where the dataset says to ignore the pixel


class ViewRays(PixelRays):
    """The pixels of one view, shaped [height, width, ...], with its camera."""

    camera_to_world: Tensor  # [4, 4], with OpenGL's axes and the type of `origins`
    intrinsics: Tensor  # [3, 3], in pixels


class ViewDataset(Dataset[ViewRays]):
    """A dataset in which each item is one whole view. An image is read from disk each time that it is indexed."""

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
        dataset = read_dataset(Path(folder), train_on_all)
        self.views: list[View] = scored_views(dataset, split, Path(folder))[1]
        self.position_dtype = _position_dtype(dataset.views)
        self.cameras = [view.camera.downscaled(downscale) for view in self.views]
        self.downscale, self.background = downscale, background

    def __len__(self) -> int:
        return len(self.views)

    def __getitem__(self, index: int) -> ViewRays:
        camera = self.cameras[index]
        pose = torch.tensor(camera.camera_to_world, dtype=self.position_dtype)
        orthographic = torch.tensor(camera.orthographic)
        intrinsics = [[camera.focal_x, 0, camera.centre_x], [0, camera.focal_y, camera.centre_y], [0, 0, 1]]
        pixels = _pixel_rays(self.read_packed(index), _image_plane_coords(camera), pose, orthographic, self.background)
        return {**pixels, "camera_to_world": pose, "intrinsics": pose.new_tensor(intrinsics).float()}

    def read_packed(self, index: int) -> Tensor:
        """Read a view as [height, width, 5] bytes: straight RGBA, and then a mask that is 1 for the pixels to use."""
        rgba, mask = read_view(self.views[index], self.downscale), read_mask(self.views[index], self.downscale)
        return torch.from_numpy(np.dstack([rgba, np.ones(rgba.shape[:2], bool) if mask is None else mask]))


class RayDataset(Dataset[PixelRays]):
    """A dataset of every pixel of `views`, held in memory at 5 bytes each. Index it with many indices for a batch."""

    def __init__(self, views: ViewDataset) -> None:
        cameras, self.background = views.cameras, views.background
        self._view_starts = torch.tensor([0, *(camera.width * camera.height for camera in cameras)]).cumsum(0)
        self._packed = torch.empty(int(self._view_starts[-1]), 5, dtype=torch.uint8)

        def load(number: int) -> None:
            start, end = self._view_starts[number], self._view_starts[number + 1]
            self._packed[start:end] = views.read_packed(number).flatten(0, 1)

        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(load, range(len(views))))
        poses = np.array([camera.camera_to_world[:3] for camera in cameras])
        self._poses = torch.from_numpy(poses).to(views.position_dtype)
        self._orthographic = torch.tensor([camera.orthographic for camera in cameras])
        # Views nearly always have the same intrinsics, and those that do share one table of image plane coordinates.
        unique_cameras = {_intrinsics_key(camera): camera for camera in cameras}
        tables = [_image_plane_coords(camera).flatten(0, 1) for camera in unique_cameras.values()]
        table_starts = dict(zip(unique_cameras, np.cumsum([0, *map(len, tables)]).tolist(), strict=False))
        self._coords = torch.cat(tables)
        self._coord_starts = torch.tensor([table_starts[_intrinsics_key(camera)] for camera in cameras])

    def __len__(self) -> int:
        return len(self._packed)

    def __getitem__(self, index: int | list[int] | Tensor) -> PixelRays:
        chosen = torch.as_tensor(index, device=self._view_starts.device)
        packed, chosen = self._packed[chosen], chosen % len(self)
        view = torch.searchsorted(self._view_starts, chosen, right=True) - 1
        coords = self._coords[self._coord_starts[view] + chosen - self._view_starts[view]]
        return _pixel_rays(packed, coords, self._poses[view], self._orthographic[view], self.background)


def _position_dtype(views: list[View]) -> torch.dtype:
    positions = np.array([view.camera.position for view in views])
    is_far = np.abs(positions).max() > MAX_FLOAT32_DISTANCE * np.ptp(positions, axis=0).max() > 0
    return torch.float64 if is_far else torch.float32


def _intrinsics_key(camera: Camera) -> tuple[object, ...]:
    return tuple(value for name, value in vars(camera).items() if name != "camera_to_world")


def _image_plane_coords(camera: Camera) -> Tensor:
    """Return the undistorted, normalised image coordinates [height, width, 2] of the pixels' centres."""
    centres = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), -1).astype(np.float64) + 0.5
    return torch.from_numpy(camera.normalised_coordinates(centres)).float()


def _pixel_rays(
    packed: Tensor, coords: Tensor, pose: Tensor, orthographic: Tensor, background: tuple[float, ...]
) -> PixelRays:
    right, up, back, position = pose[..., :3, :].unbind(-1)
    offset, orthographic = right * coords[..., :1] + up * coords[..., 1:], orthographic[..., None]
    colour, alpha = (packed[..., :4] / 255).split([3, 1], -1)
    return {
        "origins": position + offset * orthographic,
        "directions": (offset * ~orthographic - back).float(),
        "rgb": torch.lerp(colour.new_tensor(background), colour, alpha),
        "alpha": alpha[..., 0],
        "mask": packed[..., 4] > 0,
    }

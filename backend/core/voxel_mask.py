"""A dense boolean voxel grid, which says where in a box something may be."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ...datasets.cameras import Array, scale_of


@dataclass(frozen=True)
class VoxelMask:
    occupied: Tensor  # [x, y, z] bool
    low: Array  # the lowest corner of the first voxel
    voxel_size: float

    @classmethod
    def full(cls, low: Array, high: Array, voxel_size: float, device: torch.device) -> Self:
        """Return a mask that fills a box."""
        shape = np.ceil((high - low) / voxel_size).astype(int).tolist()
        return cls(torch.ones(shape, dtype=torch.bool, device=device), low, voxel_size)

    @property
    def high(self) -> Array:
        return self.low + self.voxel_size * np.array(self.occupied.shape)

    def cropped(self) -> Self:
        """Crop the box to the occupied voxels. There must be at least one."""
        first, last = occupied_range(self.occupied)
        occupied = self.occupied[tuple(map(slice, first.tolist(), (last + 1).tolist()))]
        return replace(self, occupied=occupied, low=self.low + self.voxel_size * first)

    def coarsened(self, voxel_size: float) -> Self:
        """Resample to larger voxels. Each is occupied if it contains the centre of an occupied smaller one."""
        occupied, ratio = self.occupied, voxel_size / self.voxel_size
        for axis, size in enumerate(occupied.shape):
            shape = [math.ceil(size / ratio) if other == axis else count for other, count in enumerate(occupied.shape)]
            targets = ((torch.arange(size, device=occupied.device) + 0.5) / ratio).long()
            occupied = torch.zeros(shape, device=occupied.device).index_add_(axis, targets, occupied.float()) > 0
        return replace(self, occupied=occupied, voxel_size=voxel_size)

    def transformed(self, similarity: Array) -> Self:
        """Move and scale the mask by a similarity [4, 4], which must not rotate."""
        low = similarity[:3, :3] @ self.low + similarity[:3, 3]
        return replace(self, low=low, voxel_size=self.voxel_size * scale_of(similarity))


def occupied_range(occupied: Tensor) -> tuple[Array, Array]:
    """Return the first and the last index along each axis at which `occupied` [x, y, z] is set."""
    indices = [occupied.any(others).nonzero() for others in ((1, 2), (0, 2), (0, 1))]
    return np.array([int(each[0]) for each in indices]), np.array([int(each[-1]) for each in indices])


def mean_side(low: ArrayLike, high: ArrayLike) -> float:
    """Return the geometric mean of a box's sides, which is the side of a cube with the same volume."""
    return float(np.cbrt(np.prod(np.subtract(high, low))))

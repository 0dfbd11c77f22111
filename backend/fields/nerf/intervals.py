"""The intervals of a ray that are worth sampling.

Sampling and compositing work in a coordinate u that runs along these intervals only, as if they were laid end to end.
With a single interval from near to far, u is t rescaled, and this is exactly the paper's method.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ...core.rays import Rays
from ..grid.marching import RAY_T, MarchConfig, SampleBuffer, march_batch
from ..grid.voxel_grid import VoxelGrid

# The proposal grid's density is scaled down, so that a ray goes on some way behind the grid's own surface.
PROPOSAL_MARCH = MarchConfig(step_size=1.0, min_weight=1e-4, min_transmittance=1e-2, density_scale=math.exp(-1.5))
MAX_INTERVALS = 64


@dataclass(frozen=True)
class RayIntervals:
    """A ray's intervals all have the same length. u runs from 0 to `counts`, and rises by 1 over each interval."""

    starts: Tensor  # [rays, intervals]: the t at which each begins
    lengths: Tensor  # [rays, 1], in t
    counts: Tensor  # [rays, 1]

    @classmethod
    def whole(cls, rays: Rays) -> Self:
        return cls(rays.near, rays.far - rays.near, torch.ones_like(rays.near))

    @classmethod
    def from_proposal(cls, rays: Rays, grid: VoxelGrid, jitter: Tensor) -> Self:
        """March the proposal grid, and keep one interval around each step that is neither empty nor hidden."""
        buffer = SampleBuffer.empty(len(rays), MAX_INTERVALS, jitter.device, with_features=False)
        march_batch(grid, rays, jitter, PROPOSAL_MARCH, buffer, with_features=False)
        lengths = PROPOSAL_MARCH.step_size * grid.occupancy.voxel_size / rays.directions.norm(dim=1, keepdim=True)
        is_kept = torch.arange(MAX_INTERVALS, device=jitter.device) < buffer.counts[:, None]
        middles = buffer.samples.view(len(rays), MAX_INTERVALS, -1)[..., RAY_T]
        return cls(torch.where(is_kept, middles - lengths / 2, 0), lengths, buffer.counts[:, None].float())

    def __getitem__(self, index: slice | Tensor) -> Self:
        return type(self)(self.starts[index], self.lengths[index], self.counts[index])

    def t_at(self, u: Tensor) -> Tensor:
        interval = u.floor().minimum(self.counts - 1).clamp_(min=0)
        return self.starts.gather(1, interval.long()) + (u - interval) * self.lengths

"""The stretches of a ray that are worth sampling, laid end to end.

Sampling and compositing work in a coordinate u that runs along these stretches only. With a single stretch from near
to far, u is t and this is the paper's method exactly.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ...core.rays import Rays
from ..grid.marching import Stride, T, Tape, trace
from ..grid.voxel_grid import Volume

# The guide is thinned, so that a ray goes on some way behind the surface that the guide believes in.
GUIDE_STRIDE = Stride(step=1.0, min_weight=1e-4, min_transmittance=1e-2, density_scale=math.exp(-1.5))
MAX_PIECES = 64


@dataclass(frozen=True)
class Spans:
    """Pieces of equal length. u runs from 0 to `counts`, one unit a piece."""

    starts: Tensor  # [rays, pieces]: the t at which each begins
    lengths: Tensor  # [rays, 1], in t
    counts: Tensor  # [rays, 1]

    @classmethod
    def whole(cls, rays: Rays) -> Self:
        return cls(rays.near, rays.far - rays.near, torch.ones_like(rays.near))

    @classmethod
    def guided(cls, rays: Rays, guide: Volume, offsets: Tensor) -> Self:
        """Only the steps at which the guide has something that is not hidden."""
        tape = Tape.empty(len(rays), MAX_PIECES, offsets.device, shades=False)
        trace(guide, rays, offsets, GUIDE_STRIDE, tape, shades=False)
        lengths = GUIDE_STRIDE.step * guide.layout.cell / rays.directions.norm(dim=1, keepdim=True)
        recorded = torch.arange(MAX_PIECES, device=offsets.device) < tape.counts[:, None]
        return cls(
            torch.where(recorded, tape.samples.view(len(rays), MAX_PIECES, -1)[..., T] - lengths / 2, 0),
            lengths,
            tape.counts[:, None].float(),
        )

    def __getitem__(self, index: slice | Tensor) -> Self:
        return type(self)(self.starts[index], self.lengths[index], self.counts[index])

    def t_at(self, u: Tensor) -> Tensor:
        piece = u.floor().minimum(self.counts - 1).clamp_(min=0)
        return self.starts.gather(1, piece.long()) + (u - piece) * self.lengths

"""When the grid is pruned and refined, and how fine it may become."""

import math
from dataclasses import astuple, dataclass
from typing import Self

import torch
from torch import Tensor

from ..tune import K

# (progress, cell size as a multiple of the finest)
REFINEMENTS = K("REF", ((0.02, 4.0), (0.05, 2.8), (0.12, 2.0), (0.24, 1.4), (0.45, 1.0)))
FIRST_CELLS = K("FIRST", 48)  # along the side of a cube of the box's volume
MIN_FOOTPRINTS = K("MINFP", 1.0)  # a cell smaller than a pixel only overfits
# Counted per cell of the subject's outline in one view, so they hold for any subject at any size.
RAYS_TO_CONVERGE = K("RC", 100)
RAYS_TO_SEE = K("RS", 40)


@dataclass
class Schedule:
    footprint: float  # the width of a pixel at the subject
    outline_area: float  # the subject's area in a typical view
    refinements: float = 0
    rays: float = 0
    rays_at_prune: float = 0
    rays_at_refinement: float = 0
    progress_at_refinement: float = 0

    def has_seen_all(self, cell: float) -> bool:
        """Whether enough rays have passed since the last pruning that an unseen cell must be empty or hidden."""
        return self.rays - self.rays_at_prune >= RAYS_TO_SEE * self.outline_area / cell**2

    def next_cell(self, cell: float, progress: float) -> float | None:
        """The cell size to refine to, if that is due. The finest follows from how many rays the run will manage."""
        due = [multiple for start, multiple in REFINEMENTS if start <= progress]
        if len(due) <= self.refinements or progress <= self.progress_at_refinement:
            return None
        pace = (self.rays - self.rays_at_refinement) / (progress - self.progress_at_refinement)
        affordable = math.sqrt(RAYS_TO_CONVERGE * self.outline_area / max(self.rays + pace * (1 - progress), 1))
        target = due[-1] * max(affordable, MIN_FOOTPRINTS * self.footprint)
        self.refinements, self.rays_at_refinement, self.progress_at_refinement = len(due), self.rays, progress
        return target if target < 0.9 * cell else None

    def as_tensor(self) -> Tensor:
        return torch.tensor(astuple(self), dtype=torch.float64, device="cpu")

    @classmethod
    def from_tensor(cls, values: Tensor) -> Self:
        return cls(*values.tolist())


def rate_factor(progress: float) -> float:
    """Full rates until the last refinement, then an exponential fall."""
    start = REFINEMENTS[-1][0]
    return K("FALL", 0.3) ** (max(progress - start, 0) / (1 - start))

"""How a grid is drawn and trained. A CPU and a GPU want opposite things, so each has an engine of its own.

Both are built from the same marching and the same updates.
"""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from ...core.field import Batch, RenderOutput
from ...core.rays import Rays
from .marching import Stride
from .updates import Penalties, Rates
from .voxel_grid import Volume

TAPE_LENGTH = 95  # odd, so that tracks do not compete for the same cache sets
BETA2, EPSILON = 0.99, 1e-12  # of the shader's Adam


@dataclass(frozen=True)
class Step:
    """The loss is the squared error of the colour on the background and of any known opacity, and the penalties."""

    stride: Stride
    alpha_weight: float
    penalties: Penalties
    rates: Rates
    shader_rate: float


class Engine(Protocol):
    def draw(self, volume: Volume, rays: Rays, stride: Stride) -> RenderOutput: ...

    def learn(self, volume: Volume, batch: Batch, offsets: Tensor, step: Step) -> Tensor:
        """Step the volume and the shader. Returns each ray's mean squared colour error."""

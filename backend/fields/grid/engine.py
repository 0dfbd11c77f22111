"""An engine renders and trains the grid. There are three, which compute the same model.

`CpuEngine` and `GpuEngine` use kernels, and differ because the two kinds of device want opposite things. `TorchEngine`
is plain torch: it is the reference that the kernels are tested against, and the place to try a change of model.
"""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from ...config.grid import LossWeights
from ...core.optimisers import Adam
from ...core.rays import Rays, RenderOutput
from ...data.pixel_samplers import Batch
from .marching import MarchConfig
from .voxel_grid import VoxelGrid


@dataclass(frozen=True)
class RmsProp:
    """The optimiser of the vertices.

    Its second moments are decaying sums, not means, and change only when a vertex has a gradient. So a new vertex takes
    long steps, which shorten as rays visit it.
    """

    density_lr: float
    feature_lr: float
    decay: float
    density_epsilon: float
    feature_epsilon: float


@dataclass(frozen=True)
class StepConfig:
    """The settings of one training step, with all the schedules applied."""

    march: MarchConfig
    max_samples: int  # on each ray
    losses: LossWeights
    rmsprop: RmsProp
    mlp_lr: float


class Engine(Protocol):
    """An engine is created with the colour MLP's tensor, and updates it in place."""

    batched_updates: bool  # whether a vertex is stepped once a batch, or else once for each ray that touches it
    adam: Adam  # the MLP's optimiser, whose state a checkpoint keeps

    def render(self, grid: VoxelGrid, rays: Rays, config: MarchConfig) -> RenderOutput: ...

    def train_step(self, grid: VoxelGrid, batch: Batch, jitter: Tensor, step: StepConfig) -> Tensor:
        """Step the grid and the MLP, and fill in `batch.hit_depths`. Returns each ray's mean squared colour error.

        `jitter` [rays] is where each ray's first sample lies, in steps.
        """

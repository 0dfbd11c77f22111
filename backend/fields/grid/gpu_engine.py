"""The GPU's engine. A kernel marches the batch, torch runs the MLP on the tensor cores, and kernels do the rest.

Thousands of threads meet at the same vertices, so gradients are added atomically into tables, and applied afterwards.
"""

from dataclasses import dataclass
from typing import Self

import quadrants as qd
import torch
from torch import Tensor, nn

from ...config.grid import GridConfig, LossWeights
from ...core.optimisers import NetworkOptimiser, precision_context
from ...core.rays import Rays, RenderOutput
from ...data.pixel_samplers import Batch
from ...runtime.kernels import Floats
from ...runtime.simd import LANES, Vec16s, lane_sum
from .backward import density_backward, feature_gradient, rmsprop_step
from .colour_mlp import shade_batch
from .engine import RmsProp, StepConfig
from .losses import image_losses
from .marching import WEIGHT, MarchConfig, SampleBuffer, march_batch
from .simd import NUM_FEATURES, SPARE_LANE, with_spare_lane
from .voxel_grid import VoxelGrid

SHADING_CHUNK = 1 << 19  # rays


@dataclass(frozen=True)
class GridGradients:
    log_density: Tensor
    features: Tensor

    @classmethod
    def zeros_like(cls, grid: VoxelGrid) -> Self:
        return cls(torch.zeros_like(grid.log_density), torch.zeros_like(grid.features))


class GpuEngine:
    batched_updates = True

    def __init__(self, mlp: Tensor, config: GridConfig, mixed_precision: bool) -> None:
        self.mlp = nn.Parameter(mlp)  # this shares the tensor's memory
        self.config, self.mixed_precision = config, mixed_precision
        # With `self` as its network, a reference cycle would keep the gradients' memory after a run.
        self.optimiser = NetworkOptimiser(nn.ParameterDict({"mlp": self.mlp}), config.mlp_beta2, config.mlp_epsilon)
        self.adam = self.optimiser.adam
        self.gradients: GridGradients | None = None

    @torch.no_grad()
    def render(self, grid: VoxelGrid, rays: Rays, config: MarchConfig) -> RenderOutput:
        inputs, depths = march_batch(grid, rays, rays.packed.new_full((len(rays),), 0.5), config)
        opacity, colour = inputs[:, SPARE_LANE].clone(), inputs.new_zeros(len(rays), 3)
        for hits in opacity.nonzero()[:, 0].split(SHADING_CHUNK):
            colour.index_copy_(0, hits, self._shade(inputs.index_select(0, hits)))
        return RenderOutput(colour * opacity[:, None], opacity, depths)

    def train_step(self, grid: VoxelGrid, batch: Batch, jitter: Tensor, step: StepConfig) -> Tensor:
        if self.gradients is None or len(self.gradients.log_density) != grid.occupancy.num_vertices:
            self.gradients = None  # this frees the old tables before the new ones are allocated
            self.gradients = GridGradients.zeros_like(grid)
        errors = self.accumulate_gradients(grid, batch, jitter, step, self.gradients)
        apply_gradients(grid, self.gradients, step.rmsprop)
        return errors

    def accumulate_gradients(
        self, grid: VoxelGrid, batch: Batch, jitter: Tensor, step: StepConfig, out: GridGradients
    ) -> Tensor:
        """Step the MLP, and add the grid's gradients to `out`. Returns each ray's mean squared colour error."""
        if not hasattr(self, "background"):
            # The MLP's step is replayed as a CUDA graph, so these two must stay the same for the whole run.
            self.background, self.alpha_weight = jitter.new_tensor(batch.background), step.losses.alpha
        buffer = SampleBuffer.empty(len(batch), step.max_samples, jitter.device)
        inputs, depths = march_batch(grid, batch.rays, jitter, step.march, buffer)
        batch.hit_depths.copy_(depths)
        grad_inputs, errors = self.optimiser.step(
            self._mlp_backward, step.mlp_lr, inputs, batch.targets, batch.importance_weights
        )
        tables = grid.log_density, grid.features, grid.accumulated_weight, out.log_density, out.features
        _accumulate_gradients(buffer, grad_inputs.view(-1, LANES), *tables, step.losses, step.rmsprop)
        return errors

    def _shade(self, inputs: Tensor) -> Tensor:
        with precision_context(inputs.device, self.mixed_precision):
            return shade_batch(self.mlp, inputs)

    def _mlp_backward(self, inputs: Tensor, targets: Tensor, importance_weights: Tensor) -> tuple[Tensor, Tensor]:
        inputs = inputs.detach().requires_grad_()
        colour_loss, alpha_loss = image_losses(self._shade(inputs), inputs[:, SPARE_LANE], targets, self.background)
        (colour_loss + self.alpha_weight * alpha_loss).backward(importance_weights)
        assert inputs.grad is not None
        return inputs.grad, colour_loss.detach() / 3


def apply_gradients(grid: VoxelGrid, gradients: GridGradients, rmsprop: RmsProp) -> None:
    """Take one RMSProp step on each vertex that has a gradient, and clear that gradient."""
    tables = grid.log_density, grid.features, grid.density_moments
    _apply_gradients(*tables, gradients.log_density, gradients.features, rmsprop)


@qd.kernel(fastcache=True)
def _accumulate_gradients(
    buffer: SampleBuffer,
    grad_inputs: Vec16s,  # two for each ray, of which the first is the gradient of its composite
    log_density: Floats,
    features: Vec16s,
    accumulated_weight: Floats,
    grad_density: Floats,
    grad_features: Vec16s,
    losses: LossWeights,
    rmsprop: RmsProp,
) -> None:
    qd.loop_config(block_dim=64)
    for ray in range(buffer.counts.shape[0]):
        grad_composite, count = grad_inputs[2 * ray], buffer.counts[ray]
        density_backward(
            buffer,
            ray,
            count,
            grad_composite,
            log_density,
            grad_density,
            grad_density,
            accumulated_weight,
            losses,
            rmsprop,
            False,
        )

    # Each feature of each ray has a thread, so that neighbouring threads add to neighbouring addresses.
    qd.loop_config(block_dim=64)
    for thread in range(buffer.counts.shape[0] * LANES):
        ray, lane = thread // LANES, thread % LANES
        first = ray * buffer.capacity
        for slot in range(first, first + qd.select(lane < NUM_FEATURES, buffer.counts[ray], 0)):
            grad_out, interpolated = grad_inputs[2 * ray][lane], buffer.features[slot][lane]
            weight = buffer.samples[8 * slot + WEIGHT]
            for corner in qd.static(range(8)):
                vertex = buffer.vertices[8 * slot + corner]
                value = features[vertex][lane]
                grad = feature_gradient(grad_out, value, interpolated, losses.feature_smoothness)
                qd.atomic_add(grad_features[vertex][lane], buffer.trilinear_weights[slot][corner] * weight * grad)


@qd.kernel(fastcache=True)
def _apply_gradients(
    log_density: Floats,
    features: Vec16s,
    density_moments: Floats,
    grad_density: Floats,
    grad_features: Vec16s,
    rmsprop: RmsProp,
) -> None:
    qd.loop_config(block_dim=256)
    for vertex in range(log_density.shape[0]):
        grad = grad_density[vertex]
        if grad != 0:
            square, moment = grad * grad, density_moments[vertex]
            factor, moment = rmsprop_step(square, moment, rmsprop.density_lr, rmsprop.decay, rmsprop.density_epsilon)
            log_density[vertex], density_moments[vertex] = log_density[vertex] + factor * grad, moment
            grads = grad_features[vertex]
            squares, moment = grads * grads, features[vertex][SPARE_LANE]
            square = lane_sum(squares) / NUM_FEATURES
            factor, moment = rmsprop_step(square, moment, rmsprop.feature_lr, rmsprop.decay, rmsprop.feature_epsilon)
            features[vertex] = with_spare_lane(features[vertex] + factor * grads, moment)
            grad_density[vertex], grad_features[vertex] = 0.0, 0.0 * grads

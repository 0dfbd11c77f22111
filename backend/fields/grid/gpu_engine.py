"""The GPU's engine. A batch is marched, shaded by torch on the matrix units, and its gradients added atomically."""

from dataclasses import dataclass
from typing import Self

import quadrants as qd
import torch
from torch import Tensor, nn

from ...core.field import Batch, RenderOutput
from ...core.optimisers import NetworkOptimiser, precision_context
from ...core.rays import Rays
from ...runtime.kernels import Floats
from .colour_mlp import layers_of
from .engine import BETA2, EPSILON, TAPE_LENGTH, Step
from .marching import WEIGHT, Stride, Tape, trace
from .simd import LAST, WIDTH, Rows, lane_sum, with_last
from .updates import Penalties, Rates, feature_gradient, pull_density, rmsprop
from .voxel_grid import Volume

SHADED_AT_ONCE = 1 << 19


@dataclass(frozen=True)
class Gradients:
    density: Tensor
    features: Tensor

    @classmethod
    def of(cls, volume: Volume) -> Self:
        return cls(torch.zeros_like(volume.log_density), torch.zeros_like(volume.features))


class BatchByBatch(nn.Module):
    def __init__(self, shader: Tensor, mixed: bool) -> None:
        super().__init__()
        self.shader, self.mixed = nn.Parameter(shader), mixed  # the same memory
        self.optimiser: NetworkOptimiser | None = None
        self.gradients: Gradients | None = None

    @torch.no_grad()
    def draw(self, volume: Volume, rays: Rays, stride: Stride) -> RenderOutput:
        inputs, depths = trace(volume, rays, rays.packed.new_full((len(rays),), 0.5), stride)
        opacity, colour = inputs[:, LAST].clone(), inputs.new_zeros(len(rays), 3)
        for hits in opacity.nonzero()[:, 0].split(SHADED_AT_ONCE):
            colour.index_copy_(0, hits, self._shade(inputs.index_select(0, hits)))
        return RenderOutput(colour * opacity[:, None], opacity, depths)

    def learn(self, volume: Volume, batch: Batch, offsets: Tensor, step: Step) -> Tensor:
        if self.gradients is None or len(self.gradients.density) != volume.layout.rows:
            self.gradients = None  # frees the old ones first
            self.gradients = Gradients.of(volume)
        errors = self.accumulate(volume, batch, offsets, step, self.gradients)
        apply_gradients(volume, self.gradients, step.rates)
        return errors

    def accumulate(self, volume: Volume, batch: Batch, offsets: Tensor, step: Step, into: Gradients) -> Tensor:
        """Step the shader, and add the volume's gradient `into` a table."""
        if self.optimiser is None:  # these stay as they are, as a recorded step needs
            self.optimiser = NetworkOptimiser(self, BETA2, EPSILON)
            self.background, self.alpha_weight = offsets.new_tensor(batch.background), step.alpha_weight
        tape = Tape.empty(len(offsets), TAPE_LENGTH, offsets.device)
        inputs, depths = trace(volume, batch.rays, offsets, step.stride, tape)
        batch.depths.copy_(depths)
        pulls, errors = self.optimiser.step(self._backward, step.shader_rate, inputs, batch.targets, batch.importance)
        tables = volume.log_density, volume.features, volume.usage, into.density, into.features
        _add_gradients(tape, pulls.view(-1, WIDTH), *tables, step.penalties, step.rates)
        return errors

    def _shade(self, inputs: Tensor) -> Tensor:
        hidden = inputs
        with precision_context(inputs.device, self.mixed):
            for number, (weight, bias) in enumerate(layers_of(self.shader)):
                hidden = nn.functional.linear(hidden.relu_() if number else hidden, weight, bias)
        return (inputs[:, :3] + hidden).sigmoid()

    def _backward(self, inputs: Tensor, targets: Tensor, importance: Tensor) -> tuple[Tensor, Tensor]:
        inputs = inputs.detach().requires_grad_()
        opacity, alpha = inputs[:, LAST], targets[:, 3]
        misses = (self._shade(inputs) - self.background) * opacity[:, None] + self.background - targets[:, :3]
        errors = misses.square().sum(1)
        (errors + self.alpha_weight * (opacity - alpha).square() * (alpha >= 0)).backward(importance)
        assert inputs.grad is not None
        return inputs.grad, errors.detach() / 3


def apply_gradients(volume: Volume, gradients: Gradients, rates: Rates) -> None:
    """Step each touched vertex once, and clear its gradient."""
    _sweep(volume.log_density, volume.features, volume.density_moments, gradients.density, gradients.features, rates)


@qd.kernel(fastcache=True)
def _add_gradients(
    tape: Tape,
    pulls: Rows,  # two rows a ray, of which the first is the composite's gradient
    log_density: Floats,
    features: Rows,
    usage: Floats,
    by_density: Floats,
    by_features: Rows,
    penalties: Penalties,
    rates: Rates,
) -> None:
    qd.loop_config(block_dim=64)
    for ray in range(tape.counts.shape[0]):
        pull, count = pulls[2 * ray], tape.counts[ray]
        pull_density(tape, ray, count, pull, log_density, by_density, by_density, usage, penalties, rates, False)

    qd.loop_config(block_dim=64)
    for thread in range(tape.counts.shape[0] * WIDTH):  # one a feature, so that neighbours add to neighbouring words
        ray, lane = thread // WIDTH, thread % WIDTH
        for slot in range(ray * tape.length, ray * tape.length + qd.select(lane < LAST, tape.counts[ray], 0)):
            along, blend, weight = pulls[2 * ray][lane], tape.features[slot][lane], tape.samples[8 * slot + WEIGHT]
            for corner in qd.static(range(8)):
                row = tape.rows[8 * slot + corner]
                value = features[row][lane]
                gradient = feature_gradient(along, value, blend, penalties.feature_roughness)
                by_features[row][lane] += tape.shares[slot][corner] * weight * gradient


@qd.kernel(fastcache=True)
def _sweep(
    log_density: Floats, features: Rows, density_moments: Floats, by_density: Floats, by_features: Rows, rates: Rates
) -> None:
    qd.loop_config(block_dim=256)
    for row in range(log_density.shape[0]):
        gradient = by_density[row]
        if gradient != 0:
            square, moment = gradient * gradient, density_moments[row]
            factor, density_moments[row] = rmsprop(square, moment, rates.density, rates.decay, rates.density_epsilon)
            log_density[row], by_density[row] = log_density[row] + factor * gradient, 0.0
            pull = by_features[row]
            terms, moment = pull * pull, features[row][LAST]
            square = lane_sum(terms) / LAST
            factor, moment = rmsprop(square, moment, rates.features, rates.decay, rates.feature_epsilon)
            features[row], by_features[row] = with_last(features[row] + factor * pull, moment), 0.0 * pull

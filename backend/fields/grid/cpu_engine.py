"""The CPU's engine: one fused kernel takes each ray from marching to stepping, while its vertices are in the cache.

A few threads rarely meet at a vertex, so they update the grid in place, without locks or a table of gradients, as in
Hogwild! SGD. The MLP's gradient comes from a subsample of the batch: for those rays, the kernel saves the activations
and their gradients, and torch multiplies them afterwards.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import quadrants as qd
import torch
from torch import Tensor

from ...config.grid import GridConfig, LossWeights
from ...core.optimisers import Adam
from ...core.rays import Rays, RenderOutput
from ...data.pixel_samplers import RAYS_PER_CLUSTER, Batch
from ...runtime.kernels import Floats, Fours, Static, vectors
from ...runtime.simd import LANES, Vec16s
from .backward import density_backward, step_features
from .bundle_marching import render_in_bundles
from .colour_mlp import NUM_INPUTS, WEIGHT_1, WEIGHT_2, encode_viewdir, mlp_layers, shade_ray, shade_ray_backward
from .engine import RmsProp, StepConfig
from .marching import MarchConfig, SampleBuffer, march
from .occupancy import KernelOccupancy
from .simd import SPARE_LANE
from .voxel_grid import VoxelGrid

MLP_GRADIENT_RAYS = 1024  # about this many rays of each batch give the MLP's gradient


class CpuEngine:
    batched_updates = False

    def __init__(self, mlp: Tensor, config: GridConfig) -> None:
        self.mlp, self.width = mlp, mlp.shape[1]
        self.adam = Adam({"mlp": mlp}, config.mlp_beta2, config.mlp_epsilon)

    def render(self, grid: VoxelGrid, rays: Rays, config: MarchConfig) -> RenderOutput:
        return render_in_bundles(grid, self.mlp, rays, config)

    def train_step(self, grid: VoxelGrid, batch: Batch, jitter: Tensor, step: StepConfig) -> Tensor:
        mlp, save_every = self.mlp, max(len(batch) // MLP_GRADIENT_RAYS, 1)
        saved_rays = -(-len(batch) // save_every)
        saved_io, saved_hidden = mlp.new_empty(saved_rays, 3 * LANES), mlp.new_empty(saved_rays, 4, self.width)
        buffer = SampleBuffer.empty(-(-len(batch) // RAYS_PER_CLUSTER), step.max_samples, jitter.device)
        errors = torch.empty_like(jitter)
        _training_kernel(self.width)(
            self.width,
            *(
                grid.occupancy.for_kernels,
                grid.log_density,
                grid.features,
                grid.density_moments,
                grid.accumulated_weight,
            ),
            *(mlp, mlp[WEIGHT_2:].T.contiguous(), mlp[WEIGHT_1 : WEIGHT_1 + LANES].T.contiguous()),
            *(saved_io.view(-1, LANES), saved_hidden.view(-1, self.width), save_every),
            *(batch.rays.packed.flatten(), jitter, batch.targets, batch.importance_weights, errors, batch.hit_depths),
            *(buffer, step.march, *batch.background, step.losses, step.rmsprop),
        )
        with _one_thread():
            self._step_mlp(saved_io, saved_hidden, step.mlp_lr)
        return errors

    def _step_mlp(self, saved_io: Tensor, saved_hidden: Tensor, lr: float) -> None:
        hidden_1, hidden_2, grad_1, grad_2 = saved_hidden.unbind(1)
        mlp_inputs, grad_logits = saved_io[:, :NUM_INPUTS], saved_io[:, NUM_INPUTS : NUM_INPUTS + 3]
        layer_flows = (mlp_inputs, grad_1), (hidden_1, grad_2), (hidden_2, grad_logits)
        self.mlp_grad = torch.zeros_like(self.mlp)
        for (grad_weight, grad_bias), (inputs, grad_out) in zip(mlp_layers(self.mlp_grad), layer_flows, strict=True):
            grad_weight.copy_(grad_out.T @ inputs)
            torch.sum(grad_out, 0, out=grad_bias)
        self.adam.step([self.mlp_grad], lr)


@contextmanager
def _one_thread() -> Iterator[None]:
    """Run torch on one thread, for work so small that waking the others takes longer than doing it."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@functools.cache
def _training_kernel(mlp_width: int) -> Callable[..., None]:
    HiddenVectors: Any = vectors(mlp_width)

    @qd.kernel(fastcache=True)
    def train_rays(
        width: Static,  # unused, but without it the kernel cache would not tell MLPs of different widths apart
        occupancy: KernelOccupancy,
        log_density: Floats,
        features: Vec16s,
        density_moments: Floats,
        accumulated_weight: Floats,
        mlp: HiddenVectors,
        weight_2_t: HiddenVectors,
        weight_1_t: Vec16s,
        saved_io: Vec16s,  # three for each saved ray: the MLP's two halves of input, and the logits' gradient
        saved_hidden: HiddenVectors,  # four for each saved ray: the two hidden layers, and their gradients
        save_every: int,
        rays: Floats,
        jitter: Floats,
        targets: Fours,
        importance_weights: Floats,
        errors: Floats,
        depths: Floats,
        buffer: SampleBuffer,
        config: MarchConfig,
        background_red: float,
        background_green: float,
        background_blue: float,
        losses: LossWeights,
        rmsprop: RmsProp,
    ) -> None:
        qd.loop_config(block_dim=1)
        for row in range(buffer.counts.shape[0]):  # a thread takes one cluster of rays, which share a row of the buffer
            for ray in range(row * RAYS_PER_CLUSTER, qd.min((row + 1) * RAYS_PER_CLUSTER, jitter.shape[0])):
                composite, depths[ray], count = march(
                    occupancy, log_density, features, config, rays, ray, jitter[ray], buffer, row, True, True
                )
                opacity, target, is_saved = composite[SPARE_LANE], targets[ray], ray % save_every == 0
                background = qd.Vector([background_red, background_green, background_blue, 0.0])
                residual = (background - target) * qd.Vector([1.0, 1.0, 1.0, 0.0])
                if count > 0 or is_saved:
                    viewdir = encode_viewdir(rays, ray)
                    colour, hidden_1, hidden_2 = shade_ray(mlp, composite, viewdir)
                    residual = residual + (colour - background) * opacity
                    grad_logits, scale = qd.Vector.zero(qd.f32, LANES), 2 * importance_weights[ray]
                    for c in qd.static(range(3)):
                        grad_logits[c] = scale * residual[c] * opacity * colour[c] * (1 - colour[c])
                    grad, grad_1, grad_2 = shade_ray_backward(
                        mlp, weight_2_t, weight_1_t, grad_logits, hidden_1, hidden_2
                    )
                    alpha_residual = qd.select(target[3] < 0, 0.0, losses.alpha * (opacity - target[3]))
                    grad_opacity = scale * ((residual * (colour - background)).sum() + alpha_residual)
                    grad = grad + qd.Vector.unit(LANES, SPARE_LANE, qd.f32) * grad_opacity
                    if is_saved:
                        n = ray // save_every
                        saved_io[3 * n], saved_io[3 * n + 1], saved_io[3 * n + 2] = composite, viewdir, grad_logits
                        saved_hidden[4 * n], saved_hidden[4 * n + 1] = hidden_1, hidden_2
                        saved_hidden[4 * n + 2], saved_hidden[4 * n + 3] = grad_1, grad_2
                    density_backward(
                        buffer,
                        row,
                        count,
                        grad,
                        log_density,
                        log_density,
                        density_moments,
                        accumulated_weight,
                        losses,
                        rmsprop,
                        True,
                    )
                    step_features(buffer, row, count, grad, features, losses, rmsprop)
                errors[ray] = (residual * residual).sum() / 3

    return train_rays

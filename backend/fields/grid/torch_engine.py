"""The grid's model in plain torch, with autograd for its gradients. It trains as `GpuEngine` does, many times slower.

To try a change of model, edit `forward` or `loss` here, and train with `GridConfig(engine="torch")`. Editing this file
recompiles no kernel. If the change is worth keeping, port it to the kernels: the tests hold them to this file.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...config.grid import GridConfig, LossWeights
from ...core.optimisers import Adam
from ...core.rays import Rays, RenderOutput
from ...data.pixel_samplers import Batch
from .colour_mlp import shade_batch
from .engine import RmsProp, StepConfig
from .losses import distortion_loss, image_losses, near_camera_loss, smoothness_loss
from .marching import MarchConfig
from .simd import NUM_FEATURES, SPARE_LANE
from .torch_marching import Samples, alpha_from, march
from .voxel_grid import VoxelGrid

RENDER_CHUNK = 1 << 13  # rays


@dataclass(frozen=True)
class Forward:
    """A rendering of some rays, with the intermediate values that the losses need."""

    samples: Samples
    corner_log_density: Tensor  # [samples, 8]
    corner_features: Tensor  # [samples, 8, NUM_FEATURES]
    weights: Tensor  # [samples]: the rendering weights, transmittance × alpha
    mlp_inputs: Tensor  # [rays, NUM_INPUTS]
    colour: Tensor  # [rays, 3], not premultiplied
    opacity: Tensor  # [rays]
    depth: Tensor  # [rays]


@dataclass(frozen=True)
class Gradients:
    """The gradients of a batch's loss. Those of the grid are sparse."""

    vertices: Tensor  # [touched]: the indices of the vertices that the batch read
    log_density: Tensor  # [touched]
    features: Tensor  # [touched, NUM_FEATURES]
    mlp: Tensor


class TorchEngine:
    batched_updates = True

    def __init__(self, mlp: Tensor, config: GridConfig) -> None:
        self.mlp, self.adam = mlp, Adam({"mlp": mlp}, config.mlp_beta2, config.mlp_epsilon)

    @torch.no_grad()
    def render(self, grid: VoxelGrid, rays: Rays, config: MarchConfig) -> RenderOutput:
        parts = []
        for chunk in map(Rays, rays.packed.split(RENDER_CHUNK)):
            samples = march(grid, chunk, chunk.packed.new_full((len(chunk),), 0.5), config, max_samples=None)
            log_density, features = grid.log_density[samples.vertices], grid.features[samples.vertices, :NUM_FEATURES]
            result = forward(samples, log_density, features, self.mlp, chunk, grid.occupancy.voxel_size, config)
            parts.append((result.colour * result.opacity[:, None], result.opacity, result.depth))
        return RenderOutput(*map(torch.cat, zip(*parts, strict=True)))

    def train_step(self, grid: VoxelGrid, batch: Batch, jitter: Tensor, step: StepConfig) -> Tensor:
        result, errors, gradients = self.gradients(grid, batch, jitter, step)
        with torch.no_grad():
            samples = result.samples
            nearest = samples.vertices.gather(1, samples.trilinear_weights.argmax(1, keepdim=True))[:, 0]
            grid.accumulated_weight.index_add_(0, nearest, result.weights)
            batch.hit_depths.copy_(result.depth)
            _step_vertices(grid, gradients, step.rmsprop)
            self.adam.step([gradients.mlp], step.mlp_lr)
        return errors

    def gradients(
        self, grid: VoxelGrid, batch: Batch, jitter: Tensor, step: StepConfig
    ) -> tuple[Forward, Tensor, Gradients]:
        """Return the forward pass, each ray's mean squared colour error, and the gradients. This changes nothing."""
        samples = march(grid, batch.rays, jitter, step.march, step.max_samples)
        # Only the vertices that were read become leaves, since a dense gradient would be as large as the grid.
        vertices, corners = samples.vertices.unique(return_inverse=True)
        leaves = grid.log_density[vertices], grid.features[vertices, :NUM_FEATURES], self.mlp.detach()
        log_density, features, mlp = (leaf.requires_grad_() for leaf in leaves)
        corner_values = (table.index_select(0, corners.flatten()).unflatten(0, (-1, 8)) for table in leaves[:2])
        corner_log_density, corner_features = corner_values
        voxel_size = grid.occupancy.voxel_size
        result = forward(samples, corner_log_density, corner_features, mlp, batch.rays, voxel_size, step.march)
        total, errors = loss(result, batch, step.losses)
        return result, errors, Gradients(vertices, *torch.autograd.grad(total, (log_density, features, mlp)))


def forward(
    samples: Samples,
    corner_log_density: Tensor,
    corner_features: Tensor,
    mlp: Tensor,
    rays: Rays,
    voxel_size: float,
    config: MarchConfig,
) -> Forward:
    """Interpolate the grid at the samples, composite the features along each ray, and shade each ray once."""
    log_density = (samples.trilinear_weights * corner_log_density).sum(1)
    features = (samples.trilinear_weights[..., None] * corner_features).sum(1)
    alpha = samples.padded(alpha_from(log_density, voxel_size, config) * samples.fade, len(rays))
    transmittance = torch.cat([torch.ones_like(alpha[:, :1]), 1 - alpha[:, :-1]], 1).cumprod(1)
    weights = (transmittance * alpha)[samples.ray_indices, samples.ranks()]

    values = torch.cat([features, torch.ones_like(samples.t[:, None]), samples.t[:, None]], 1)
    sums = values.new_zeros(len(rays), values.shape[1]).index_add(0, samples.ray_indices, weights[:, None] * values)
    composite, opacity, weighted_depth = sums[:, :NUM_FEATURES], sums[:, -2], sums[:, -1]

    mlp_inputs = torch.cat([composite, opacity[:, None], encode_viewdirs(rays.viewdirs)], 1)
    colour, depth = shade_batch(mlp, mlp_inputs), weighted_depth / opacity.clamp_min(1e-10)
    return Forward(samples, corner_log_density, corner_features, weights, mlp_inputs, colour, opacity, depth)


def loss(result: Forward, batch: Batch, loss_weights: LossWeights) -> tuple[Tensor, Tensor]:
    """Return the loss, summed over the batch, and each ray's mean squared colour error."""
    samples, background = result.samples, result.colour.new_tensor(batch.background)
    colour_loss, alpha_loss = image_losses(result.colour, result.opacity, batch.targets, background)
    padded_weights = samples.padded(result.weights, len(batch))
    distortion = distortion_loss(padded_weights, samples.padded(samples.distances, len(batch)))
    near_camera = near_camera_loss(
        padded_weights, samples.padded(samples.t, len(batch)), loss_weights.near_camera_range
    )
    density_smoothness = smoothness_loss(
        result.weights, samples.trilinear_weights, result.corner_log_density[..., None]
    )
    feature_smoothness = smoothness_loss(result.weights, samples.trilinear_weights, result.corner_features)
    total = (
        (batch.importance_weights * (colour_loss + loss_weights.alpha * alpha_loss)).sum()
        + loss_weights.distortion * distortion
        + loss_weights.near_camera * near_camera
        + loss_weights.density_smoothness * density_smoothness
        + loss_weights.feature_smoothness * feature_smoothness
    )
    return total, colour_loss.detach() / 3


def encode_viewdirs(viewdirs: Tensor) -> Tensor:
    """Return the real spherical harmonics [rays, 16] up to degree 3, each scaled to about the range ±1."""
    x, y, z = viewdirs.unbind(1)
    degree_2 = 2 * x * y, 2 * y * z, 2 * z * x, x * x - y * y, 1.5 * z * z - 0.5
    degree_3 = x**3 - 3 * x * y * y, 3 * x * x * y - y**3, 5.2 * x * y * z, 2.6 * z * (x * x - y * y)
    degree_3_polar = 0.72 * x * (5 * z * z - 1), 0.72 * y * (5 * z * z - 1), 2.5 * z**3 - 1.5 * z
    return torch.stack([torch.ones_like(x), x, y, z, *degree_2, *degree_3, *degree_3_polar], 1)


def _step_vertices(grid: VoxelGrid, gradients: Gradients, rmsprop: RmsProp) -> None:
    vertices, grad_density, grad_features = gradients.vertices, gradients.log_density, gradients.features
    density_moments = rmsprop.decay * grid.density_moments[vertices] + grad_density.square()
    feature_moments = rmsprop.decay * grid.features[vertices, SPARE_LANE] + grad_features.square().mean(1)
    grid.density_moments[vertices], grid.features[vertices, SPARE_LANE] = density_moments, feature_moments
    grid.log_density[vertices] -= rmsprop.density_lr * grad_density / (density_moments + rmsprop.density_epsilon).sqrt()
    feature_factors = rmsprop.feature_lr / (feature_moments + rmsprop.feature_epsilon).sqrt()
    grid.features[vertices, :NUM_FEATURES] -= feature_factors[:, None] * grad_features

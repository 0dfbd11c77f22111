"""Ray marching in plain torch: it finds the same samples as the kernel in `marching.py`.

Nothing here has a gradient. `torch_engine.py` renders from these samples, and differentiates that.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from ...core.contraction import BORDER_OFFSET, CONTRACTED_EXTENT, MAX_DISTANCE, MAX_SEGMENTS, REGION_OVERLAP
from ...core.rays import Rays
from .bitsets import BIT_STRIDES, BLOCK_SIDE
from .marching import FADE_SHARPNESS, MAX_OPTICAL_DEPTH, MarchConfig
from .occupancy import OccupancyGrid
from .voxel_grid import VoxelGrid

CORNERS = list(itertools.product((0, 1), repeat=3))


@dataclass(frozen=True)
class Samples:
    """The samples of a batch of rays, packed into one list as in nerfacc: ray by ray, and in order along each ray."""

    ray_indices: Tensor  # [samples]
    t: Tensor  # [samples]
    distances: Tensor  # [samples]: the length marched inside the grid up to each sample
    vertices: Tensor  # [samples, 8]: the indices of the corners of each sample's voxel
    trilinear_weights: Tensor  # [samples, 8]
    fade: Tensor  # [samples]: a factor on each sample's alpha, which is 1 in training

    def __getitem__(self, index: Tensor) -> Self:
        return type(self)(*(tensor[index] for tensor in vars(self).values()))

    def padded(self, values: Tensor, num_rays: int) -> Tensor:
        """Arrange a value for each sample as [rays, samples], with zeros after the end of each ray."""
        ranks = self.ranks()
        shape = num_rays, int(ranks.max()) + 1 if len(ranks) else 1
        return values.new_zeros(shape).index_put((self.ray_indices, ranks), values)

    def ranks(self) -> Tensor:
        """Return each sample's number along its own ray."""
        positions = torch.arange(len(self.t), device=self.t.device)
        return positions - torch.searchsorted(self.ray_indices, self.ray_indices)


def alpha_from(log_density: Tensor, voxel_size: float, config: MarchConfig) -> Tensor:
    """Return the opacity 1 - exp(-σδ) of one step."""
    step_length = config.step_size * voxel_size * config.density_scale
    return -torch.expm1(-(log_density.clamp(max=80).exp() * step_length).clamp(max=MAX_OPTICAL_DEPTH))


@torch.no_grad()
def march(grid: VoxelGrid, rays: Rays, jitter: Tensor, config: MarchConfig, max_samples: int | None) -> Samples:
    """Return the samples that contribute to each ray. Training gives `max_samples`, and rendering gives None.

    A skipped sample absorbs nothing, so whether one is kept depends on those before it. That needs a loop along the
    rays.
    """
    samples = _occupied_samples(grid.occupancy, rays, jitter, config.step_size)
    log_density = (samples.trilinear_weights * grid.log_density[samples.vertices]).sum(1)
    alpha = alpha_from(log_density, grid.occupancy.voxel_size, config)
    samples, alpha = samples[alpha >= config.min_weight], alpha[alpha >= config.min_weight]  # as weight <= alpha

    transmittance, counts, fades = torch.ones_like(jitter), torch.zeros_like(jitter), []
    for alphas in samples.padded(alpha, len(rays)).unbind(1):
        weights = transmittance * alphas
        fade = ((weights >= config.min_weight) & (transmittance >= config.min_transmittance)).to(weights.dtype)
        if max_samples is None:
            fade *= ((weights - config.min_weight) * FADE_SHARPNESS / max(config.min_weight, 1e-20)).clamp(0, 1)
        else:
            fade *= counts < max_samples
        transmittance, counts = transmittance - weights * fade, counts + fade
        fades.append(fade)
    samples.fade.copy_(torch.stack(fades, 1)[samples.ray_indices, samples.ranks()])
    return samples[samples.fade > 0]


def _occupied_samples(occupancy: OccupancyGrid, rays: Rays, jitter: Tensor, step_size: float) -> Samples:
    """Take even steps through the grid's box along each segment, and keep the samples in occupied voxels."""
    step_length, low = step_size * occupancy.voxel_size, rays.packed.new_tensor(occupancy.low)
    last_voxel = torch.tensor(occupancy.voxel_bits.shape, device=low.device) * BLOCK_SIDE - 2
    parts, marched = [], torch.zeros_like(jitter)
    for segment, (a, b, c, d) in _segments(rays) if occupancy.contracted else [(rays, _identity_map(rays))]:
        entry, end = (each[:, 0] for each in segment.intersect_box(low, low + (last_voxel + 1) * occupancy.voxel_size))
        ds = step_length / segment.directions.norm(dim=1).clamp_min(1e-15)
        start = entry + jitter * ds
        counts = ((end - start) / ds).ceil().clamp_min(0).long()
        ray = torch.repeat_interleave(counts)
        n = torch.arange(len(ray), device=ray.device) - (counts.cumsum(0) - counts)[ray]
        s = start[ray] + n * ds[ray]
        position = (segment.origins[ray] + s[:, None] * segment.directions[ray] - low) / occupancy.voxel_size
        voxel = position.long().clamp_min(0).minimum(last_voxel)
        index = _vertex_index(occupancy, voxel)
        kept = (occupancy.for_kernels.occupancy_bits[index >> 5] >> (index & 31) & 1).nonzero()[:, 0]
        ray, n, s, voxel, within = ray[kept], n[kept], s[kept], voxel[kept], (position - voxel)[kept, None]
        corners = voxel.new_tensor(CORNERS)
        t = (a[ray] + b[ray] * s) / (c[ray] + d[ray] * s)
        weights = torch.where(corners > 0, within, 1 - within).prod(2)
        vertices = _vertex_index(occupancy, voxel[:, None] + corners)
        parts.append((ray, t, marched[ray] + n.to(t.dtype) * step_length, vertices, weights, torch.ones_like(t)))
        marched = marched + counts.to(marched.dtype) * step_length
    samples = Samples(*map(torch.cat, zip(*parts, strict=True)))
    return samples[samples.ray_indices.argsort(stable=True)]


def _vertex_index(occupancy: OccupancyGrid, ijk: Tensor) -> Tensor:
    """Return the indices [...] of the vertices, or voxels, at integer coordinates [..., 3]."""
    brick_starts = occupancy.brick_starts.view(occupancy.voxel_bits.shape)[(ijk >> 2).unbind(-1)]
    return brick_starts + ((ijk & 3) * ijk.new_tensor(BIT_STRIDES)).sum(-1)


def _identity_map(rays: Rays) -> tuple[Tensor, ...]:
    zeros, ones = torch.zeros_like(rays.near[:, 0]), torch.ones_like(rays.near[:, 0])
    return zeros, ones, ones, zeros


def _segments(rays: Rays) -> Iterator[tuple[Rays, tuple[Tensor, ...]]]:
    """Yield the contracted rays' straight segments, each as s runs from 0 to 1, with t = (a + b s) / (c + d s)."""
    near, directions = rays.near, rays.directions
    alive = near < rays.far
    for _ in range(MAX_SEGMENTS):
        start = rays.origins + near * directions
        largest, axis = start.abs().max(1, keepdim=True)
        normal = torch.zeros_like(start).scatter(1, axis, start.gather(1, axis).sign()) * (largest > 1)
        span = _region_exit(start, directions, normal).minimum(rays.far - near)
        (first, first_scale), (last, last_scale) = (_contract(p, normal) for p in (start, start + span * directions))
        segment = Rays.between(first, last - first, 0.0, 1.0)
        segment.far[~alive] = -1
        t_map = (
            near * first_scale,
            (near + span) * last_scale - near * first_scale,
            first_scale,
            last_scale - first_scale,
        )
        yield segment, tuple(each[:, 0] for each in t_map)
        next_near = near + span + BORDER_OFFSET / last_scale / directions.norm(dim=1, keepdim=True)
        alive = alive & (last_scale * MAX_DISTANCE > 2) & (next_near < rays.far)
        near = next_near.where(alive, near)
        if not alive.any():
            return


def _contract(points: Tensor, normal: Tensor) -> tuple[Tensor, Tensor]:
    """This and `_region_exit` are the functions of the same names in `core/contraction.py`."""
    scale = 1 / (points * normal).sum(1, keepdim=True).clamp_min(1)
    return points * scale + (CONTRACTED_EXTENT - 1) * (1 - scale) * normal, scale


def _region_exit(points: Tensor, directions: Tensor, normal: Tensor) -> Tensor:
    depth, slope = (points * normal).sum(1, keepdim=True).clamp_min(1), (directions * normal).sum(1, keepdim=True)
    wide_depth, wide_slope = depth * REGION_OVERLAP, slope * REGION_OVERLAP
    values = torch.cat([depth - 1, MAX_DISTANCE - depth, wide_depth - points, wide_depth + points], 1)
    slopes = torch.cat([slope, -slope, wide_slope - directions, wide_slope + directions], 1)
    return (values.clamp_min(0) / -slopes).where(slopes < -1e-12, 1e30).amin(1, keepdim=True)

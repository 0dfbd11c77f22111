"""NeRF's coarse and fine networks together: sampling, evaluating and compositing a batch of rays."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ...core.optimisers import precision_context
from ...core.rays import Rays
from .compositing import weights_from_density
from .intervals import RayIntervals
from .networks import RadianceNetwork
from .recipes import Recipe
from .sampling import even_in_disparity, hierarchical_samples, stratified_samples

LAST_DELTA = 1e10  # the released code's length for a ray's last sample
SKIPPED_RAW_DENSITY = -1e10  # either activation turns this into zero density
INITIAL_LOG_DENSITY = 3.0  # an exponential density starts high, since the proposal grid samples only near surfaces
# Beyond this optical depth, transmittance is about 1e-10 or less. The released code adds that much to each 1 - alpha.
MAX_OPTICAL_DEPTH = 23.0
SEGMENT_SAMPLES = 32  # a ray advances by this many samples between checks for early termination


@dataclass(frozen=True)
class PassOutput:
    """One network's rendering of some rays."""

    colour: Tensor  # [rays, 3], premultiplied
    weights: Tensor  # [rays, samples]
    t: Tensor  # [rays, samples]

    @property
    def opacity(self) -> Tensor:
        return self.weights.sum(1)


class CoarseAndFine(nn.Module):
    def __init__(self, recipe: Recipe, mixed_precision: bool, generator: torch.Generator) -> None:
        super().__init__()
        self.recipe, self.mixed_precision = recipe, mixed_precision
        self.coarse = RadianceNetwork(recipe, generator)
        self.fine = RadianceNetwork(recipe, generator) if recipe.fine_samples else None
        # Training can skip empty and hidden samples. It does not on a GPU, where a CUDA graph needs fixed shapes, nor
        # with a proposal grid, which leaves little to skip.
        self.skips_samples = generator.device.type == "cpu" and not recipe.has_proposal_grid

    @property
    def networks(self) -> list[RadianceNetwork]:
        return [self.coarse, self.fine] if self.fine else [self.coarse]

    def random_inputs(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Draw a step's random numbers for `count` rays: uniform ones to place samples, and noise for each density."""
        recipe, device = self.recipe, generator.device
        noise_count = (recipe.coarse_samples + recipe.samples) * (recipe.density_noise > 0)
        noise = torch.randn(count, noise_count, device=device, generator=generator) * recipe.density_noise
        return torch.rand(count, recipe.samples, device=device, generator=generator), noise

    def forward(
        self, rays: Rays, intervals: RayIntervals, uniform: Tensor | None = None, noise: Tensor | None = None
    ) -> list[PassOutput]:
        """Return the coarse pass, then the fine one if there is one. At test time `uniform` and `noise` are None."""
        recipe, split = self.recipe, [self.recipe.coarse_samples]
        jitters = (None, None) if uniform is None or recipe.strata == "fixed" else uniform.tensor_split(split, 1)
        noises = noise.tensor_split(split, 1) if noise is not None and recipe.density_noise else (None, None)
        spacing = even_in_disparity(rays.near, rays.far) if recipe.disparity_sampling else None
        u = stratified_samples(intervals.counts, recipe.coarse_samples, jitters[0], recipe.strata == "bins", spacing)
        passes = [self._render_pass(self.coarse, rays, intervals, u, noises[0])]
        if self.fine:
            fine_u = hierarchical_samples(u, passes[0].weights, recipe.fine_samples, jitters[1])
            all_u = torch.cat([u, fine_u], 1).sort(1).values
            passes.append(self._render_pass(self.fine, rays, intervals, all_u, noises[1]))
        return passes

    def density(self, points: Tensor) -> Tensor:
        with precision_context(points.device, self.mixed_precision):
            return self._density_activation(self.networks[-1].raw_density(points))

    def _render_pass(
        self, network: RadianceNetwork, rays: Rays, intervals: RayIntervals, u: Tensor, noise: Tensor | None
    ) -> PassOutput:
        """Evaluate a network at the samples `u` [rays, samples] along `intervals`, and composite them."""
        t, norms = intervals.t_at(u), rays.directions.norm(dim=1, keepdim=True)
        last_delta = (
            (intervals.counts - u[:, -1:]) * intervals.lengths
            if self.recipe.has_proposal_grid
            else torch.full_like(norms, LAST_DELTA)
        )
        deltas, points = torch.cat([u.diff(dim=1) * intervals.lengths, last_delta], 1) * norms, rays.at(t)
        with precision_context(u.device, self.mixed_precision):
            if self.skips_samples and torch.is_grad_enabled():
                # Only a sample with weight has any gradient, so the rest need neither colour nor a backward pass.
                visible = self._visible_samples(network, points, deltas, noise).nonzero().unbind(1)
                visible_raw, visible_colours = network(points[visible], rays.viewdirs, visible[0])
                raw = torch.full_like(t, SKIPPED_RAW_DENSITY).index_put(visible, visible_raw)
                colours = torch.zeros_like(points).index_put(visible, visible_colours)
            else:
                raw, colours = network(points, rays.viewdirs)
        weights = weights_from_density(self._density_activation(raw if noise is None else raw + noise), deltas)
        return PassOutput((weights[..., None] * colours).sum(1), weights, t)

    @torch.no_grad()
    def _visible_samples(
        self, network: RadianceNetwork, points: Tensor, deltas: Tensor, noise: Tensor | None
    ) -> Tensor:
        """Return which samples have density and are not hidden, by marching with early ray termination."""
        visible, optical_depth = torch.zeros_like(deltas, dtype=torch.bool), torch.zeros_like(deltas[:, :1])
        for start in range(0, points.shape[1], SEGMENT_SAMPLES):
            active_rays = (optical_depth[:, 0] < MAX_OPTICAL_DEPTH).nonzero()[:, 0]
            segment = slice(start, start + SEGMENT_SAMPLES)
            raw = network.raw_density(points[active_rays, segment])
            density = self._density_activation(raw if noise is None else raw + noise[active_rays, segment])
            cumulative = torch.cat([optical_depth[active_rays], density * deltas[active_rays, segment]], 1).cumsum(1)
            visible[active_rays, segment] = (density > 0) & (cumulative[:, :-1] < MAX_OPTICAL_DEPTH)
            optical_depth[active_rays] = cumulative[:, -1:]
        return visible

    def _density_activation(self, raw: Tensor) -> Tensor:
        # The paper's ReLU never recovers if its input starts negative, and takes thousands of steps to reach a solid's
        # density. The exponential has neither fault.
        return (raw + INITIAL_LOG_DENSITY).clamp(max=12).exp() if self.recipe.exponential_density else raw.relu()

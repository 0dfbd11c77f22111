"""The coarse and fine networks together: from rays to colours."""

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

OPEN_END = 1e10  # the released code's length for a ray's last sample
FIRST_LOG_DENSITY = 3.0  # where an exponential density starts: every sample is near a surface
HIDDEN_THICKNESS = 23.0  # behind this, light is under 1e-10, the amount that the released code adds to each factor
SEGMENT = 32  # samples that a ray advances by before it is asked whether it has ended


@dataclass(frozen=True)
class Pass:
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
        # A GPU keeps its shapes fixed, to replay the step as a graph. A guide leaves little to skip.
        self.skips_samples = generator.device.type == "cpu" and not recipe.has_proposal_grid

    @property
    def networks(self) -> list[RadianceNetwork]:
        return [self.coarse, self.fine] if self.fine else [self.coarse]

    def random_inputs(self, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """A training step's random numbers: uniform ones that place the samples, and noise for each network's."""
        recipe, device = self.recipe, generator.device
        noisy = (recipe.coarse_samples + recipe.samples) * (recipe.density_noise > 0)
        noise = torch.randn(count, noisy, device=device, generator=generator) * recipe.density_noise
        return torch.rand(count, recipe.samples, device=device, generator=generator), noise

    def forward(
        self, rays: Rays, intervals: RayIntervals, draws: Tensor | None = None, noise: Tensor | None = None
    ) -> list[Pass]:
        """The coarse pass, then the fine one if there is one. Test time has no `draws` and no `noise`."""
        recipe, split = self.recipe, [self.recipe.coarse_samples]
        jitters = (None, None) if draws is None or recipe.strata == "fixed" else draws.tensor_split(split, 1)
        noises = noise.tensor_split(split, 1) if noise is not None and recipe.density_noise else (None, None)
        spacing = even_in_disparity(rays.near, rays.far) if recipe.disparity_sampling else None
        u = stratified_samples(intervals.counts, recipe.coarse_samples, jitters[0], recipe.strata == "bins", spacing)
        passes = [self._pass(self.coarse, rays, intervals, u, noises[0])]
        if self.fine:
            more = hierarchical_samples(u, passes[0].weights, recipe.fine_samples, jitters[1])
            passes.append(self._pass(self.fine, rays, intervals, torch.cat([u, more], 1).sort(1).values, noises[1]))
        return passes

    def density(self, points: Tensor) -> Tensor:
        with precision_context(points.device, self.mixed_precision):
            return self._activate(self.networks[-1].raw_density(points))

    def _pass(
        self, network: RadianceNetwork, rays: Rays, intervals: RayIntervals, u: Tensor, noise: Tensor | None
    ) -> Pass:
        t, norms = intervals.t_at(u), rays.directions.norm(dim=1, keepdim=True)
        last = (
            (intervals.counts - u[:, -1:]) * intervals.lengths
            if self.recipe.has_proposal_grid
            else torch.full_like(norms, OPEN_END)
        )
        lengths, points = torch.cat([u.diff(dim=1) * intervals.lengths, last], 1) * norms, rays.at(t)
        with precision_context(u.device, self.mixed_precision):
            if self.skips_samples and torch.is_grad_enabled():
                # Only a sample with weight has any gradient, so the rest need neither colour nor a backward pass.
                live = self._live_samples(network, points, lengths, noise).nonzero().unbind(1)
                some_raw, some_colours = network(points[live], rays.viewdirs, live[0])
                raw = torch.full_like(t, -OPEN_END).index_put(live, some_raw)
                colours = torch.zeros_like(points).index_put(live, some_colours)
            else:
                raw, colours = network(points, rays.viewdirs)
        weights = weights_from_density(self._activate(raw if noise is None else raw + noise), lengths)
        return Pass((weights[..., None] * colours).sum(1), weights, t)

    @torch.no_grad()
    def _live_samples(self, network: RadianceNetwork, points: Tensor, lengths: Tensor, noise: Tensor | None) -> Tensor:
        """Which samples have density and are not hidden. Rays are followed front to back until they end."""
        live, thickness = torch.zeros_like(lengths, dtype=torch.bool), torch.zeros_like(lengths[:, :1])
        for start in range(0, points.shape[1], SEGMENT):
            going, part = (thickness[:, 0] < HIDDEN_THICKNESS).nonzero()[:, 0], slice(start, start + SEGMENT)
            raw = network.raw_density(points[going, part])
            density = self._activate(raw if noise is None else raw + noise[going, part])
            through = torch.cat([thickness[going], density * lengths[going, part]], 1).cumsum(1)
            live[going, part] = (density > 0) & (through[:, :-1] < HIDDEN_THICKNESS)
            thickness[going] = through[:, -1:]
        return live

    def _activate(self, raw: Tensor) -> Tensor:
        # A ReLU that starts negative never recovers, and takes thousands of steps to reach a solid's density.
        return (raw + FIRST_LOG_DENSITY).clamp(max=12).exp() if self.recipe.exponential_density else raw.relu()

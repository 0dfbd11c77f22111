"""The coarse and fine networks together: from rays to colours."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..optimiser import precision_context
from ..rays import Rays
from .compositing import weights_from_density
from .networks import RadianceNetwork
from .recipes import Recipe
from .sampling import hierarchical_samples, stratified_samples
from .spans import Spans

OPEN_END = 1e10  # the released code's length for a ray's last sample
GUIDED_LOG_DENSITY = 3.0  # where a guided network starts: every sample is near a surface, so nearly opaque


@dataclass(frozen=True)
class Pass:
    """One network's rendering of some rays."""

    colour: Tensor  # [rays, 3], premultiplied
    weights: Tensor  # [rays, samples]
    t: Tensor  # [rays, samples]

    @property
    def opacity(self) -> Tensor:
        return self.weights.sum(1)

    @property
    def on_white(self) -> Tensor:
        return self.colour + (1 - self.opacity[:, None])


class CoarseAndFine(nn.Module):
    def __init__(self, recipe: Recipe, mixed: bool, generator: torch.Generator) -> None:
        super().__init__()
        self.recipe, self.mixed = recipe, mixed
        self.coarse, self.fine = RadianceNetwork(generator), RadianceNetwork(generator)

    def forward(self, rays: Rays, spans: Spans, draws: Tensor | None) -> tuple[Pass, Pass]:
        """`draws` is [rays, coarse + fine samples] in training, and None at test time."""
        counts = [self.recipe.coarse_samples, self.recipe.fine_samples]
        coarse_draws, fine_draws = (None, None) if draws is None else draws.split(counts, 1)
        u = stratified_samples(torch.zeros_like(spans.counts), spans.counts, counts[0], coarse_draws)
        coarse = self._pass(self.coarse, rays, spans, u)
        u = torch.cat([u, hierarchical_samples(u, coarse.weights, counts[1], fine_draws)], 1).sort(1).values
        return coarse, self._pass(self.fine, rays, spans, u)

    def density(self, points: Tensor) -> Tensor:
        with precision_context(points.device, self.mixed):
            return self._activate(self.fine.raw_density(points))

    def _pass(self, network: RadianceNetwork, rays: Rays, spans: Spans, u: Tensor) -> Pass:
        t, norms = spans.t_at(u), rays.directions.norm(dim=1, keepdim=True)
        with precision_context(u.device, self.mixed):
            raw, colours = network(rays.at(t), rays.directions / norms)
        last = (spans.counts - u[:, -1:]) * spans.lengths if self.recipe.guided else torch.full_like(norms, OPEN_END)
        lengths = torch.cat([u.diff(dim=1) * spans.lengths, last], 1) * norms
        weights = weights_from_density(self._activate(raw), lengths)
        return Pass((weights[..., None] * colours).sum(1), weights, t)

    def _activate(self, raw: Tensor) -> Tensor:
        # A ReLU that starts negative never recovers, and takes thousands of steps to reach a solid's density.
        return (raw + GUIDED_LOG_DENSITY).clamp(max=12).exp() if self.recipe.guided else raw.relu()

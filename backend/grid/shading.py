"""The small network that turns a ray's composited features into its colour."""

import itertools

import torch
from torch import Tensor, nn

from ..optimiser import precision_context
from .marching import WIDTH


class Shader(nn.Module):
    def __init__(self, width: int, mixed: bool, generator: torch.Generator) -> None:
        super().__init__()
        self.mixed = mixed
        sizes = [2 * WIDTH, width, width, 8]  # 3 outputs would leave the matrix units' fast path
        self.layers = nn.ModuleList(nn.Linear(*pair, device=generator.device) for pair in itertools.pairwise(sizes))
        for name, parameter in self.named_parameters():
            if name.endswith("weight"):
                nn.init.kaiming_uniform_(parameter, a=5**0.5, generator=generator)
            else:
                nn.init.zeros_(parameter)

    def forward(self, composite: Tensor) -> tuple[Tensor, Tensor]:
        """Straight colour [rays, 3] and opacity [rays, 1]. The first three features are the colour's base."""
        hidden = composite
        with precision_context(composite.device, self.mixed):
            for number, layer in enumerate(self.layers):
                hidden = layer(hidden.relu_() if number else hidden)
        return (composite[:, :3] + hidden[:, :3]).sigmoid(), composite[:, WIDTH - 1 : WIDTH]

"""The weights of the small network that turns a ray's composited features into its colour, as one table.

It has two hidden layers with ReLU. Its output is added to the first three features, and a sigmoid gives the colour.
"""

import torch
from torch import Tensor

from ..field import State
from .lanes import WIDTH

INPUTS = 2 * WIDTH  # the composite, then the harmonics of the direction
# Rows of the table, each as long as a hidden layer. The hidden layers have a row for each of their inputs.
FIRST_BIAS, SECOND_BIAS, OUTPUT, OUTPUT_BIAS, FIRST, SECOND = 0, 1, 2, 5, 6, 6 + INPUTS


def layers_of(shader: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Views of the table: each layer's weight and bias, shaped as torch's linear layers have them."""
    return [
        (shader[FIRST:SECOND].T, shader[FIRST_BIAS]),
        (shader[SECOND:].T, shader[SECOND_BIAS]),
        (shader[OUTPUT:OUTPUT_BIAS], shader[OUTPUT_BIAS, :3]),
    ]


def create_shader(width: int, generator: torch.Generator) -> Tensor:
    shader = torch.zeros(SECOND + width, width, device=generator.device)
    for weight, _ in layers_of(shader):
        weight.uniform_(-1, 1, generator=generator).mul_(weight.shape[1] ** -0.5)
    return shader


def shader_state(shader: Tensor) -> State:
    return {name: part.clone() for name, part in _named_parts(shader).items()}


def restore_shader(state: State, device: torch.device) -> Tensor:
    width = len(state["layers.0.bias"])
    shader = torch.zeros(SECOND + width, width, device=device)
    for name, part in _named_parts(shader).items():
        part.copy_(state[name][: len(part)])
    return shader


def _named_parts(shader: Tensor) -> State:
    return {
        f"layers.{number}.{kind}": part
        for number, layer in enumerate(layers_of(shader))
        for kind, part in zip(("weight", "bias"), layer, strict=True)
    }

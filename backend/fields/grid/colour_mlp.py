"""The weights of the small network that turns a ray's composited features into its colour, as one table.

It has two hidden layers with ReLU. Its output is added to the first three features, and a sigmoid gives the colour.
"""

import quadrants as qd
import torch
from torch import Tensor

from ...core.field import State
from ...runtime.kernels import Static
from .simd import WIDTH, Row, Rows, lane_sum, quick_exp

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


@qd.func
def _product(table: Static, first_row: int, inputs: Static):  # type: ignore[no-untyped-def]  # noqa: ANN202
    """The sum of the rows from `first_row` on, each times its input. Its width is the table's."""
    even, odd = table[first_row] * inputs[0], table[first_row + 1] * inputs[1]  # which do not wait for each other
    for pair in range(1, inputs.n // 2):
        even = even + table[first_row + 2 * pair] * inputs[2 * pair]
        odd = odd + table[first_row + 2 * pair + 1] * inputs[2 * pair + 1]
    return even + odd


@qd.func
def shade(table: Static, composite: Row, direction: Row) -> tuple:
    """Straight colour, and the two hidden layers."""
    first = table[FIRST_BIAS] + _product(table, FIRST, composite) + _product(table, FIRST + WIDTH, direction)
    first = qd.max(first, 0.0)
    second = qd.max(table[SECOND_BIAS] + _product(table, SECOND, first), 0.0)
    colour = qd.Vector.zero(qd.f32, 4)
    for channel in qd.static(range(3)):
        terms = second * table[OUTPUT + channel]
        logit = composite[channel] + table[OUTPUT_BIAS][channel] + lane_sum(terms)
        colour[channel] = 1 / (1 + quick_exp(-logit))
    return colour, first, second


@qd.func
def shade_backward(
    table: Static, back_to_first: Static, back_to_features: Rows, by_logits: Row, first: Static, second: Static
) -> tuple:
    """The gradients of the composite and of the two hidden layers."""
    by_second = table[OUTPUT] * by_logits[0] + table[OUTPUT + 1] * by_logits[1] + table[OUTPUT + 2] * by_logits[2]
    by_second = by_second * qd.min(second * 1e20, 1.0)  # ReLU's slope, as vectors cannot be compared
    by_first = _product(back_to_first, 0, by_second) * qd.min(first * 1e20, 1.0)
    return by_logits + _product(back_to_features, 0, by_first), by_first, by_second

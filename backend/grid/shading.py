"""The small network that turns a ray's composited features into its colour.

It runs inside the kernels, a ray at a time. They note its activations and their gradients on some of a batch's rays,
and its own step is taken from those.
"""

from typing import Self

import quadrants as qd
import torch
from torch import Tensor
from torch.optim.adam import adam

from ..field import State
from ..kernel_types import Static
from .lanes import WIDTH, Row, Rows, lane_sum

INPUTS = 2 * WIDTH  # the composite, then the harmonics of the direction
# Rows of the table of weights, each as long as a hidden layer. The two hidden layers have a row for each input.
FIRST_BIAS, SECOND_BIAS, OUTPUT, OUTPUT_BIAS, FIRST, SECOND = 0, 1, 2, 5, 6, 6 + INPUTS
# What is noted for a ray: two layers' activations, then the gradients at those layers.
FIRST_OUT, SECOND_OUT, BY_FIRST, BY_SECOND = range(4)


class Shader:
    def __init__(self, weights: Tensor) -> None:
        self.width = weights.shape[1]
        self.table = weights.new_empty(len(weights) + self.width, self.width)  # ends in the second layer, transposed
        self.weights = self.table[: len(weights)].copy_(weights)
        self.back_to_features = weights.new_empty(self.width, WIDTH)
        self.moments = torch.zeros_like(weights), torch.zeros_like(weights)
        self.steps = torch.zeros((), device="cpu")
        self._transpose()

    @classmethod
    def create(cls, width: int, generator: torch.Generator) -> Self:
        weights = torch.zeros(SECOND + width, width, device=generator.device)
        for name, part in _named_parts(weights).items():
            if name.endswith("weight"):
                part.uniform_(-1, 1, generator=generator).mul_(part.shape[1] ** -0.5)
        return cls(weights)

    @classmethod
    def restore(cls, state: State, device: torch.device) -> Self:
        width = len(state["layers.0.bias"])
        weights = torch.zeros(SECOND + width, width, device=device)
        for name, part in _named_parts(weights).items():
            part.copy_(state[name][: len(part)])
        return cls(weights)

    def state(self) -> State:
        return {name: part.clone() for name, part in _named_parts(self.weights).items()}

    def gradient(self, ends: Tensor, hidden: Tensor) -> Tensor:
        """From a batch's notes: `ends` [rays, 3 * WIDTH] has the inputs and the colour's gradient."""
        first, second, by_first, by_second = hidden.view(len(ends), 4, -1).unbind(1)
        by_output, gradient = ends[:, INPUTS : INPUTS + 3], torch.zeros_like(self.weights)
        gradient[FIRST_BIAS], gradient[SECOND_BIAS] = by_first.sum(0), by_second.sum(0)
        gradient[OUTPUT:OUTPUT_BIAS], gradient[OUTPUT_BIAS, :3] = by_output.T @ second, by_output.sum(0)
        gradient[FIRST:SECOND], gradient[SECOND:] = ends[:, :INPUTS].T @ by_first, first.T @ by_second
        return gradient

    def step(self, gradient: Tensor, rate: float) -> None:
        # The function, since the optimiser classes take a second to import their compiler.
        tensors: tuple[list[Tensor], ...] = (
            [self.weights],
            [gradient],
            [self.moments[0]],
            [self.moments[1]],
            [],
            [self.steps],
        )
        adam(*tensors, False, amsgrad=False, beta1=0.9, beta2=0.99, lr=rate, weight_decay=0, eps=1e-12, maximize=False)
        self._transpose()

    def _transpose(self) -> None:
        self.table[len(self.weights) :] = self.weights[SECOND:].T
        self.back_to_features.copy_(self.weights[FIRST : FIRST + WIDTH].T)


def _named_parts(weights: Tensor) -> State:
    """Views of the table, named and shaped as torch's linear layers have them."""
    layers = (
        (weights[FIRST:SECOND].T, weights[FIRST_BIAS]),
        (weights[SECOND:].T, weights[SECOND_BIAS]),
        (weights[OUTPUT:OUTPUT_BIAS], weights[OUTPUT_BIAS, :3]),
    )
    kinds = ("weight", "bias")
    return {
        f"layers.{n}.{kind}": part for n, layer in enumerate(layers) for kind, part in zip(kinds, layer, strict=True)
    }


@qd.func
def harmonics(x: float, y: float, z: float) -> Row:
    """The real spherical harmonics up to degree 3, scaled to about unit range."""
    xx, yy, zz = x * x, y * y, z * z
    second = qd.Vector([2 * x * y, 2 * y * z, 2 * z * x, xx - yy, 1.5 * zz - 0.5])
    third = qd.Vector([x * (xx - 3 * yy), y * (3 * xx - yy), 5.2 * x * y * z, 2.6 * z * (xx - yy)])
    polar = qd.Vector([x * (3.6 * zz - 0.72), y * (3.6 * zz - 0.72), z * (2.5 * zz - 1.5)])
    return Row(1.0, x, y, z, second, third, polar)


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
    """Straight colour, and the two hidden layers. The first three features are the colour's base."""
    first = table[FIRST_BIAS] + _product(table, FIRST, composite) + _product(table, FIRST + WIDTH, direction)
    first = qd.max(first, 0.0)
    second = qd.max(table[SECOND_BIAS] + _product(table, SECOND, first), 0.0)
    colour = qd.Vector.zero(qd.f32, 4)
    for channel in qd.static(range(3)):
        terms = second * table[OUTPUT + channel]
        logit = composite[channel] + table[OUTPUT_BIAS][channel] + lane_sum(terms)
        colour[channel] = 1 / (1 + qd.exp(qd.min(-logit, 80.0)))
    return colour, first, second


@qd.func
def shade_backward(table: Static, back_to_features: Rows, by_logits: Row, first: Static, second: Static) -> tuple:
    """The gradients of the composite and of the two hidden layers."""
    by_second = table[OUTPUT] * by_logits[0] + table[OUTPUT + 1] * by_logits[1] + table[OUTPUT + 2] * by_logits[2]
    by_second = by_second * qd.min(second * 1e20, 1.0)  # ReLU's slope, as vectors cannot be compared
    by_first = _product(table, SECOND + first.n, by_second) * qd.min(first * 1e20, 1.0)
    return by_logits + _product(back_to_features, 0, by_first), by_first, by_second

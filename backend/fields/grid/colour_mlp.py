"""The colour MLP. It shades a ray once, after its features are composited: deferred shading, as in SNeRG and MERF.

Its input is the ray's 15 composited features, its opacity, and 16 spherical harmonics of its viewdir. It has two hidden
layers with ReLU. Its output is added to the first three features, and a sigmoid gives the colour.

All of its parameters are in one [rows, width] tensor, so that a CPU kernel can read each row as one vector. The forward
pass is here twice: in torch for whole batches, and in a kernel for one ray, with its backward pass.
"""

import quadrants as qd
import torch
from torch import Tensor, nn

from ...core.rays import RAY_WIDTH, VIEWDIR
from ...core.state import State
from ...runtime.kernels import Floats, Static
from ...runtime.simd import LANES, Vec16, Vec16s, lane_sum
from .simd import fast_exp

NUM_INPUTS = 2 * LANES
# The first row of each part of the tensor. A hidden layer's weights have a row for each input, and the output layer's
# have a row for each colour channel.
BIAS_1, BIAS_2, WEIGHT_OUT, BIAS_OUT, WEIGHT_1, WEIGHT_2 = 0, 1, 2, 5, 6, 6 + NUM_INPUTS


def mlp_layers(mlp: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return views of each layer's weight and bias, in the shapes of torch's linear layers."""
    return [
        (mlp[WEIGHT_1:WEIGHT_2].T, mlp[BIAS_1]),
        (mlp[WEIGHT_2:].T, mlp[BIAS_2]),
        (mlp[WEIGHT_OUT:BIAS_OUT], mlp[BIAS_OUT, :3]),
    ]


def create_mlp(width: int, generator: torch.Generator) -> Tensor:
    mlp = torch.zeros(WEIGHT_2 + width, width, device=generator.device)
    for weight, _ in mlp_layers(mlp):
        weight.uniform_(-1, 1, generator=generator).mul_(weight.shape[1] ** -0.5)
    return mlp


def mlp_state(mlp: Tensor) -> State:
    return {name: part.clone() for name, part in _named_parameters(mlp).items()}


def restore_mlp(state: State, device: torch.device) -> Tensor:
    width = len(state["layers.0.bias"])
    mlp = torch.zeros(WEIGHT_2 + width, width, device=device)
    for name, part in _named_parameters(mlp).items():
        part.copy_(state[name])
    return mlp


def shade_batch(mlp: Tensor, inputs: Tensor) -> Tensor:
    """Map `inputs` [rays, NUM_INPUTS] to colours [rays, 3], which are not premultiplied by opacity."""
    hidden = inputs
    for number, (weight, bias) in enumerate(mlp_layers(mlp)):
        hidden = nn.functional.linear(hidden.relu_() if number else hidden, weight, bias)
    return (inputs[:, :3] + hidden).sigmoid()


def _named_parameters(mlp: Tensor) -> State:
    return {
        f"layers.{number}.{kind}": part
        for number, layer in enumerate(mlp_layers(mlp))
        for kind, part in zip(("weight", "bias"), layer, strict=True)
    }


@qd.func
def encode_viewdir(rays: Floats, ray: int) -> Vec16:
    """Return the real spherical harmonics of a ray's viewdir up to degree 3, each scaled to about the range ±1."""
    at = RAY_WIDTH * ray + VIEWDIR
    x, y, z = rays[at], rays[at + 1], rays[at + 2]
    xx, yy, zz = x * x, y * y, z * z
    degree_2 = qd.Vector([2 * x * y, 2 * y * z, 2 * z * x, xx - yy, 1.5 * zz - 0.5])
    degree_3 = qd.Vector([x * (xx - 3 * yy), y * (3 * xx - yy), 5.2 * x * y * z, 2.6 * z * (xx - yy)])
    degree_3_polar = qd.Vector([x * (3.6 * zz - 0.72), y * (3.6 * zz - 0.72), z * (2.5 * zz - 1.5)])
    return Vec16(1.0, x, y, z, degree_2, degree_3, degree_3_polar)


@qd.func
def _matvec(matrix: Static, first_row: int, inputs: Static):  # type: ignore[no-untyped-def]  # noqa: ANN202
    """Sum the matrix's rows from `first_row` on, each multiplied by one of `inputs`."""
    # Two partial sums let the CPU work on both at once.
    even, odd = matrix[first_row] * inputs[0], matrix[first_row + 1] * inputs[1]
    for pair in range(1, inputs.n // 2):
        even = even + matrix[first_row + 2 * pair] * inputs[2 * pair]
        odd = odd + matrix[first_row + 2 * pair + 1] * inputs[2 * pair + 1]
    return even + odd


@qd.func
def shade_ray(mlp: Static, composite: Vec16, encoded_viewdir: Vec16) -> tuple:
    """Return a ray's colour, padded to four lanes, and the activations of the two hidden layers."""
    hidden_1 = mlp[BIAS_1] + _matvec(mlp, WEIGHT_1, composite) + _matvec(mlp, WEIGHT_1 + LANES, encoded_viewdir)
    hidden_1 = qd.max(hidden_1, 0.0)
    hidden_2 = qd.max(mlp[BIAS_2] + _matvec(mlp, WEIGHT_2, hidden_1), 0.0)
    colour = qd.Vector.zero(qd.f32, 4)
    for channel in qd.static(range(3)):
        terms = hidden_2 * mlp[WEIGHT_OUT + channel]
        logit = composite[channel] + mlp[BIAS_OUT][channel] + lane_sum(terms)
        colour[channel] = 1 / (1 + fast_exp(-logit))
    return colour, hidden_1, hidden_2


@qd.func
def shade_ray_backward(
    mlp: Static, weight_2_t: Static, weight_1_t: Vec16s, grad_logits: Vec16, hidden_1: Static, hidden_2: Static
) -> tuple:
    """Return the gradients of the composite, and of the two hidden layers before their ReLU.

    `weight_2_t` and `weight_1_t` are transposed copies of the weights. The second has only the composite's inputs.
    """
    grad_2 = (
        mlp[WEIGHT_OUT] * grad_logits[0] + mlp[WEIGHT_OUT + 1] * grad_logits[1] + mlp[WEIGHT_OUT + 2] * grad_logits[2]
    )
    grad_2 = grad_2 * qd.min(hidden_2 * 1e20, 1.0)  # this is ReLU's slope, since vectors cannot be compared
    grad_1 = _matvec(weight_2_t, 0, grad_2) * qd.min(hidden_1 * 1e20, 1.0)
    return grad_logits + _matvec(weight_1_t, 0, grad_1), grad_1, grad_2

"""The gradients of alpha blending, from front to back. A value is a block of 16 pixels on a CPU, and one on a GPU."""

import quadrants as qd

from ...runtime.kernels import Static
from .screen_space import magnitude

# The columns of a splat's row of sums over its pixels. With h the gradient of its LEVEL at a pixel, and u and v the
# whitened offsets, the first six are h, hu, hv, huu, huv and hvv. Then come the colour's gradient, its weight and |h|.
BY_LEVEL, BY_U, BY_V, BY_UU, BY_UV, BY_VV, BY_COLOUR, WEIGHT, UNSIGNED, NUM_SUMS = 0, 1, 2, 3, 4, 5, 6, 9, 10, 11


@qd.func
def blend_backward(
    u: Static,
    v: Static,
    alpha: Static,
    rgb: Static,
    transmittance: Static,
    behind: Static,  # `grad` times the colour that this splat and those after it add to the pixel
    grad: Static,  # of the loss by the pixel's colour
    sums: Static,
) -> tuple:
    """Add a pixel's terms to a splat's `sums`, and return `transmittance` and `behind` for the next splat."""
    weight = transmittance * alpha
    own = weight * (grad[0] * rgb[0] + grad[1] * rgb[1] + grad[2] * rgb[2])
    further = behind - own
    by_level = own - further * (alpha / (1 - alpha))
    by_u, by_v = by_level * u, by_level * v
    moments = [by_level, by_u, by_v, by_u * u, by_u * v, by_v * v]
    terms = moments + [weight * grad[0], weight * grad[1], weight * grad[2], weight, magnitude(by_level)]  # noqa: RUF005
    for k in qd.static(range(NUM_SUMS)):
        sums[k] = sums[k] + terms[k]
    return transmittance - weight, further

"""The gradients of alpha blending, from front to back. A value is a block of 16 pixels on a CPU, and one on a GPU."""

import quadrants as qd

from ...runtime.kernels import Static
from .screen_space import magnitude

# The columns of a splat's row of sums over its pixels. With h the gradient of its LEVEL at a pixel, and u and v the
# whitened offsets, the first six are h, hu, hv, huu, huv and hvv. Then come the colour's gradient, its weight and |h|.
BY_LEVEL, BY_U, BY_V, BY_UU, BY_UV, BY_VV, BY_COLOUR, WEIGHT, UNSIGNED, NUM_SUMS = 0, 1, 2, 3, 4, 5, 6, 9, 10, 11


@qd.func
def add_pixel(
    sums: Static,
    u: Static,
    v: Static,
    alpha: Static,
    weight: Static,
    grad: Static,  # of the loss by the pixel's colour
    own: Static,  # `grad` times the colour that the splat adds to the pixel
    behind: Static,  # the same for all that lies behind the splat
) -> None:
    """Add a pixel's terms to a splat's `sums`."""
    by_level = own - behind * (alpha / (1 - alpha))
    by_u, by_v = by_level * u, by_level * v
    moments = [by_level, by_u, by_v, by_u * u, by_u * v, by_v * v]
    terms = moments + [weight * grad[0], weight * grad[1], weight * grad[2], weight, magnitude(by_level)]  # noqa: RUF005
    for k in qd.static(range(NUM_SUMS)):
        sums[k] = sums[k] + terms[k]

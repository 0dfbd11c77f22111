"""sRGB's transfer curve in kernels, for splats that are blended in linear light, as Blender blends them.

A value is a vector on a CPU and a number on a GPU. Quadrants' own `log` and `pow` would take each lane in turn.
"""

from typing import Any

import quadrants as qd

from ...runtime.kernels import Static

TOE_SLOPE, TOE_END, OFFSET, GAMMA = 12.92, 0.0031308, 0.055, 2.4  # TOE_END is in linear light


@qd.func
def log(value: Static) -> Any:
    """Approximate the logarithm within 1e-4, from 1/400 to 400."""
    root = qd.sqrt(qd.sqrt(qd.sqrt(value)))
    ratio = (root - 1) / (root + 1)
    square = ratio * ratio
    return 16 * ratio * (1 + square * (1 / 3 + square * (1 / 5 + square * (1 / 7 + square / 8))))


@qd.func
def _power(value: Static, exponent: float) -> Any:
    x = log(value) * (exponent / 16)
    root = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x / 120))))
    for _ in qd.static(range(4)):
        root = root * root
    return root


@qd.func
def to_linear(srgb: Static) -> Any:
    base = (srgb + OFFSET) / (1 + OFFSET)
    return qd.select(srgb < TOE_END * TOE_SLOPE, srgb / TOE_SLOPE, _power(base, GAMMA))


@qd.func
def to_srgb(linear: Static) -> tuple:
    """Return the sRGB value, and its derivative."""
    base = qd.max(linear, TOE_END)
    power = (1 + OFFSET) * _power(base, 1 / GAMMA)
    srgb = qd.select(linear < TOE_END, linear * TOE_SLOPE, power - OFFSET)
    return srgb, qd.select(linear < TOE_END, TOE_SLOPE, power / (GAMMA * base))

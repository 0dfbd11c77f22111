"""The sRGB transfer function (IEC 61966-2-1), in both directions. Only numpy: the add-on imports this."""

import numpy as np


def srgb_to_linear(srgb: np.ndarray) -> np.ndarray:
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def linear_to_srgb(linear: np.ndarray) -> np.ndarray:
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


# A lookup table from each byte of sRGB to its linear value in [0, 1].
SRGB_TO_LINEAR = srgb_to_linear(np.arange(256) / 255).astype(np.float32)

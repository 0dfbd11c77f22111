"""Image metrics by the paper's protocol. Images are [height, width, 3] in [0, 1]. A mask has the pixels that count."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Image = NDArray[np.float32]
Mask = NDArray[np.bool_] | None

RADIUS, SIGMA = 5, 1.5  # of SSIM's window
ROWS_AT_ONCE = 64  # so that the work stays in a CPU's cache


def psnr_of_error(mean_squared_error: float) -> float:
    """At most 100 dB, so that equal images give a number."""
    return -10 * math.log10(max(mean_squared_error, 1e-10))


def psnr(image: Image, truth: Image, mask: Mask = None) -> float:
    errors = np.square(image - truth)
    return psnr_of_error(float((errors if mask is None else errors[mask]).mean(dtype=np.float64)))


def ssim(image: Image, truth: Image, mask: Mask = None) -> float:
    """Single scale with a Gaussian window, as TensorFlow's, which the paper used. A mask picks windows' centres."""
    pair = torch.from_numpy(image), torch.from_numpy(truth)
    tops = range(0, len(image) - 2 * RADIUS, ROWS_AT_ONCE)
    scores = torch.cat([_similarities(*(each[top : top + ROWS_AT_ONCE + 2 * RADIUS] for each in pair)) for top in tops])
    centres = None if mask is None else mask[RADIUS:-RADIUS, RADIUS:-RADIUS]
    return float(
        (scores.numpy()[centres] if centres is not None and centres.any() else scores.numpy()).mean(dtype=np.float64)
    )


def _similarities(first: Tensor, second: Tensor) -> Tensor:
    """Of every whole window. In sums and differences it takes four blurs, and equal images give exactly 1."""
    total, difference = first + second - 1, first - second  # centred, to keep the variance's digits
    taps = torch.softmax(-(torch.arange(-RADIUS, RADIUS + 1, device="cpu") ** 2) / (2 * SIGMA**2), 0).tolist()
    moments = torch.stack([total, difference, total * total, difference * difference])
    for axis in (1, 2):
        shifted = [moments.narrow(axis, shift, moments.shape[axis] - 2 * RADIUS) for shift in range(len(taps))]
        moments = shifted[0] * taps[0]
        for values, tap in zip(shifted[1:], taps[1:], strict=True):
            moments.add_(values, alpha=tap)
    total, difference, total_squared, difference_squared = moments
    brightness, offset = (total + 1).square() + 2 * 0.01**2, difference.square()
    contrast, noise = total_squared - total.square() + 2 * 0.03**2, difference_squared - offset
    return (brightness - offset) * (contrast - noise) / ((brightness + offset) * (contrast + noise))

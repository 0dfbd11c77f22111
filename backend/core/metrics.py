"""PSNR and SSIM, computed as the NeRF paper does.

Images are [height, width, 3] in [0, 1]. A mask is [height, width], and is true for the pixels that count.
"""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Image = NDArray[np.float32]
Mask = NDArray[np.bool_] | None

SSIM_RADIUS, SSIM_SIGMA = 5, 1.5  # these define the Gaussian window, in pixels
SSIM_C1, SSIM_C2 = 0.01**2, 0.03**2  # the standard stabilising constants
CHUNK_ROWS = 64  # SSIM takes this many rows at a time, so that the work stays in a CPU's cache


def psnr_from_mse(mean_squared_error: float) -> float:
    """Convert a mean squared error to PSNR. The result is capped at 100 dB, so that equal images give a finite one."""
    return -10 * math.log10(max(mean_squared_error, 1e-10))


def psnr(image: Image, truth: Image, mask: Mask = None) -> float:
    errors = np.square(image - truth)
    return psnr_from_mse(float((errors if mask is None else errors[mask]).mean(dtype=np.float64)))


def ssim(image: Image, truth: Image, mask: Mask = None) -> float:
    """Return single-scale SSIM (Wang et al. 2004) with a Gaussian window, as in TensorFlow, which the paper used.

    With a mask, only the windows whose centres are in the mask count. If there are none, all windows count.
    """
    pair = torch.from_numpy(image), torch.from_numpy(truth)
    tops = range(0, len(image) - 2 * SSIM_RADIUS, CHUNK_ROWS)
    scores = torch.cat([_ssim_map(*(each[top : top + CHUNK_ROWS + 2 * SSIM_RADIUS] for each in pair)) for top in tops])
    centres = None if mask is None else mask[SSIM_RADIUS:-SSIM_RADIUS, SSIM_RADIUS:-SSIM_RADIUS]
    counted = scores.numpy()[centres] if centres is not None and centres.any() else scores.numpy()
    return float(counted.mean(dtype=np.float64))


def _ssim_map(first: Tensor, second: Tensor) -> Tensor:
    """Return the SSIM of every window that lies wholly inside the images.

    The formula is rewritten in terms of the images' sum and difference. That takes four blurs instead of five, and
    equal images give exactly 1.
    """
    total, difference = first + second - 1, first - second  # the sum is centred, so its variance loses fewer digits
    offsets = torch.arange(-SSIM_RADIUS, SSIM_RADIUS + 1, device="cpu")
    taps = torch.softmax(-(offsets**2) / (2 * SSIM_SIGMA**2), 0).tolist()
    moments = torch.stack([total, difference, total * total, difference * difference])
    for axis in (1, 2):  # the Gaussian blur is separable
        shifted = [moments.narrow(axis, shift, moments.shape[axis] - 2 * SSIM_RADIUS) for shift in range(len(taps))]
        moments = shifted[0] * taps[0]
        for values, tap in zip(shifted[1:], taps[1:], strict=True):
            moments.add_(values, alpha=tap)
    mean_total, mean_difference, mean_total_squared, mean_difference_squared = moments
    # The luminance term is (a - b) / (a + b), in squared means. The contrast-structure term is (c - d) / (c + d), in
    # variances.
    a, b = (mean_total + 1).square() + 2 * SSIM_C1, mean_difference.square()
    c, d = mean_total_squared - mean_total.square() + 2 * SSIM_C2, mean_difference_squared - b
    return (a - b) * (c - d) / ((a + b) * (c + d))

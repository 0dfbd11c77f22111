"""Image metrics by the paper's protocol. Images are [height, width, 3] in [0, 1]."""

import math

import numpy as np
from numpy.typing import NDArray
from skimage.metrics import structural_similarity

Image = NDArray[np.float32]


def psnr(image: Image, truth: Image) -> float:
    """At most 100 dB, so that equal images give a number."""
    return -10 * math.log10(max(float(np.square(image - truth).mean(dtype=np.float64)), 1e-10))


def ssim(image: Image, truth: Image) -> float:
    """Single scale with a Gaussian window, as TensorFlow's, which the paper used."""
    options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False}
    return float(structural_similarity(image, truth, data_range=1, channel_axis=2, **options))

import numpy as np
import pytest
import torch

from nerfsmith.backend.core.metrics import psnr, ssim


def test_metrics_match_their_definitions():
    random = np.random.default_rng(0)
    truth = random.random((150, 24, 3), np.float32)
    image = (truth + random.normal(0, 0.2, truth.shape)).astype(np.float32)
    assert psnr(truth + 0.1, truth) == pytest.approx(20, abs=1e-4)

    taps = torch.exp(-((torch.arange(11.0) - 5) ** 2) / (2 * 1.5**2))
    window = (taps[:, None] * taps / taps.sum() ** 2)[None, None]
    a, b = (torch.from_numpy(values).permute(2, 0, 1)[:, None] for values in (image, truth))
    ma, mb, aa, bb, ab = (torch.conv2d(values, window) for values in (a, b, a * a, b * b, a * b))
    luminance = (2 * ma * mb + 1e-4) / (ma**2 + mb**2 + 1e-4)
    structure = (2 * (ab - ma * mb) + 9e-4) / (aa - ma**2 + bb - mb**2 + 9e-4)
    assert ssim(image, truth) == pytest.approx((luminance * structure).mean().item(), abs=1e-4)
    mask = np.zeros(truth.shape[:2], bool)
    mask[70:] = True
    assert ssim(image, truth, mask) == pytest.approx((luminance * structure)[:, :, 65:].mean().item(), abs=1e-4)

"""The volume rendering sum (the paper's equation 3)."""

import torch
from torch import Tensor


def weights_from_density(density: Tensor, deltas: Tensor) -> Tensor:
    """Return each sample's weight, which is its transmittance T times its alpha, 1 - exp(-σδ).

    `density` (σ) and `deltas` (δ, the samples' lengths along the ray) are [rays, samples], ordered front to back.
    """
    optical_depth = density * deltas
    # The last delta may be 1e10, so it stays out of the sum. Transmittance comes from cumsum rather than cumprod, whose
    # gradient makes the host wait for the device.
    optical_depth_in_front = torch.nn.functional.pad(optical_depth[:, :-1].cumsum(1), (1, 0))
    return -torch.expm1(-optical_depth) * torch.exp(-optical_depth_in_front)

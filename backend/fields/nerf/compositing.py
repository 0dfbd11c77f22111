"""The volume rendering sum (the paper's equation 3)."""

import torch
from torch import Tensor


def weights_from_density(density: Tensor, lengths: Tensor) -> Tensor:
    """Each sample's share of its ray, T·α. Both inputs are [rays, samples], ordered front to back."""
    thickness = density * lengths
    # The last length may be 1e10, so it stays out of the sum. A sum, unlike cumprod, has a gradient that never
    # makes the host wait for the device.
    in_front = torch.nn.functional.pad(thickness[:, :-1].cumsum(1), (1, 0))
    return -torch.expm1(-thickness) * torch.exp(-in_front)

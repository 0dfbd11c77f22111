"""Stratified and hierarchical sampling along a ray (the paper's sections 4 and 5.2).

In training, `uniform` holds a random number in [0, 1) for each sample. At test time it is None, and sampling is
deterministic.
"""

from collections.abc import Callable

import torch
from torch import Tensor

# A spacing maps evenly spaced fractions of a ray's length to the fractions at which to sample.
Spacing = Callable[[Tensor], Tensor]


def even_in_disparity(near: Tensor, far: Tensor) -> Spacing:
    """Return the spacing that is linear in inverse depth, which the released code calls `lindisp`."""
    return lambda fraction: fraction * near / torch.lerp(far, near, fraction)


def stratified_samples(
    length: Tensor, count: int, uniform: Tensor | None, in_bins: bool = False, spacing: Spacing | None = None
) -> Tensor:
    """Return coarse samples [rays, count], from 0 to `length` [rays, 1].

    With `in_bins`, one is drawn in each of `count` bins, as in equation 2. Otherwise this follows the released code,
    which takes evenly spaced points that include both ends, and jitters each between its neighbouring midpoints.
    """
    fractions = torch.linspace(0, 1, count + in_bins, dtype=length.dtype, device=length.device)
    even = length * (spacing(fractions) if spacing else fractions)
    if uniform is None:
        return midpoints(even) if in_bins else even
    edges = even if in_bins else torch.cat([even[:, :1], midpoints(even), even[:, -1:]], 1)
    return torch.lerp(edges[:, :-1], edges[:, 1:], uniform)


def hierarchical_samples(coarse: Tensor, weights: Tensor, count: int, uniform: Tensor | None) -> Tensor:
    """Return fine samples [rays, count], by inverse transform sampling of the coarse weights (equation 5).

    The bins run between the midpoints of the `coarse` samples, so the first and last weights are not used.
    """
    edges = midpoints(coarse)
    unnormalised_pdf = weights[:, 1:-1].detach() + 1e-5  # the constant makes an empty ray's distribution uniform
    cdf = torch.nn.functional.pad((unnormalised_pdf / unnormalised_pdf.sum(1, keepdim=True)).cumsum(1), (1, 0))
    if uniform is None:
        uniform = torch.linspace(0, 1, count, dtype=coarse.dtype, device=coarse.device).expand(len(coarse), count)
    after = torch.searchsorted(cdf, uniform.contiguous(), right=True)
    below, above = (after - 1).clamp_(min=0), after.clamp_(max=edges.shape[1] - 1)
    cdf_below = cdf.gather(1, below)
    bin_probability = cdf.gather(1, above) - cdf_below
    fraction_of_bin = (uniform - cdf_below) / torch.where(bin_probability < 1e-5, 1, bin_probability)
    return torch.lerp(edges.gather(1, below), edges.gather(1, above), fraction_of_bin)


def midpoints(samples: Tensor) -> Tensor:
    return (samples[:, 1:] + samples[:, :-1]) / 2

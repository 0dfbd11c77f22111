"""Where along a ray the networks are asked: stratified, then hierarchical (the paper's sections 4 and 5.2).

`draws` are uniform numbers in [0, 1) in training, and None at test time, when sampling is even.
"""

from collections.abc import Callable

import torch
from torch import Tensor

Spacing = Callable[[Tensor], Tensor]  # from even shares of the way along a ray to the shares wanted


def even_in_disparity(near: Tensor, far: Tensor) -> Spacing:
    return lambda share: share * near / torch.lerp(far, near, share)


def stratified_samples(
    length: Tensor, count: int, draws: Tensor | None, in_bins: bool = False, spacing: Spacing | None = None
) -> Tensor:
    """[rays, count], from 0 to `length` [rays, 1].

    Equation 2 draws once in each of `count` bins. The released code takes even points that include both ends, and
    jitters each between its neighbouring midpoints.
    """
    shares = torch.linspace(0, 1, count + in_bins, dtype=length.dtype, device=length.device)
    even = length * (spacing(shares) if spacing else shares)
    if draws is None:
        return midpoints(even) if in_bins else even
    edges = even if in_bins else torch.cat([even[:, :1], midpoints(even), even[:, -1:]], 1)
    return torch.lerp(edges[:, :-1], edges[:, 1:], draws)


def hierarchical_samples(coarse: Tensor, weights: Tensor, count: int, draws: Tensor | None) -> Tensor:
    """[rays, count], by inverting the distribution of the inner coarse weights over the bins between midpoints."""
    edges = midpoints(coarse)
    mass = weights[:, 1:-1].detach() + 1e-5  # an empty ray is sampled evenly
    cumulative = torch.nn.functional.pad((mass / mass.sum(1, keepdim=True)).cumsum(1), (1, 0))
    if draws is None:
        draws = torch.linspace(0, 1, count, dtype=coarse.dtype, device=coarse.device).expand(len(coarse), count)
    after = torch.searchsorted(cumulative, draws.contiguous(), right=True)
    below, above = (after - 1).clamp_(min=0), after.clamp_(max=edges.shape[1] - 1)
    start = cumulative.gather(1, below)
    span = cumulative.gather(1, above) - start
    within = (draws - start) / torch.where(span < 1e-5, 1, span)
    return torch.lerp(edges.gather(1, below), edges.gather(1, above), within)


def midpoints(samples: Tensor) -> Tensor:
    return (samples[:, 1:] + samples[:, :-1]) / 2

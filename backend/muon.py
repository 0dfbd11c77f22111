"""Muon (Jordan et al. 2024): momentum whose singular values are evened out before it is applied.

torch.optim.Muon steps one matrix at a time, always in bfloat16. This one batches matrices of a shape, which the
networks' small layers need to be quick, and takes its rate as a tensor so that a CUDA graph can replay it.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

MOMENTUM = 0.95


def orthogonalised(matrices: Tensor) -> Tensor:
    """[count, rows, columns] with rows <= columns: the same singular vectors, with singular values near 1."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-20)
    for _ in range(5):  # Newton-Schulz, with the quintic that rises fastest from zero
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon:
    def __init__(self, matrices: Sequence[nn.Parameter], rate: Tensor, dtype: torch.dtype) -> None:
        groups = defaultdict(list)
        for matrix in matrices:
            groups[matrix.shape].append(matrix)
        self.groups, self.rate, self.dtype = list(groups.values()), rate, dtype
        self.momenta = [group[0].new_zeros(len(group), *group[0].shape) for group in self.groups]

    @torch.no_grad()
    def step(self) -> None:
        for group, momentum in zip(self.groups, self.momenta, strict=True):
            gradient = torch.stack([matrix.grad for matrix in group if matrix.grad is not None])
            ahead = gradient.lerp_(momentum.lerp_(gradient, 1 - MOMENTUM), MOMENTUM).to(self.dtype)
            rows, columns = group[0].shape
            update = orthogonalised(ahead) if rows <= columns else orthogonalised(ahead.mT).mT
            # Scaled to the size of a typical Adam step, so that one rate serves both.
            update = update.float() * (self.rate * 0.2 * max(rows, columns) ** 0.5)
            for matrix, change in zip(group, update, strict=True):
                matrix.sub_(change)

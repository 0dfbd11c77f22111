"""Adam, by torch's fused function. Its optimiser classes take over a second to import their compiler."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from .cuda_graph import CudaGraphRunner
from .state import State


class Adam:
    def __init__(self, parameters: State, beta2: float, epsilon: float) -> None:
        self.parameters = parameters
        self.steps = [torch.zeros((), device=value.device) for value in parameters.values()]
        self.means, self.squares = ([torch.zeros_like(value) for value in parameters.values()] for _ in range(2))
        self.options: dict[str, Any] = {"beta1": 0.9, "beta2": beta2, "eps": epsilon, "weight_decay": 0}
        self.options |= {"amsgrad": False, "maximize": False, "fused": True}

    @torch.no_grad()
    def step(self, gradients: list[Any], rate: float | Tensor) -> None:
        """A rate in a tensor may change between replays of a CUDA graph."""
        values = list(self.parameters.values())
        adam(values, gradients, self.means, self.squares, [], self.steps, lr=rate, **self.options)

    def state(self) -> State:
        """Not copies."""
        kinds = {"step": self.steps, "exp_avg": self.means, "exp_avg_sq": self.squares}
        return {
            f"{name}.{kind}": each[number]
            for number, name in enumerate(self.parameters)
            for kind, each in kinds.items()
        }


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


# Takes a batch's tensors, calls backward() on its loss, and returns whatever the caller needs.
Backward = Callable[..., tuple[Tensor, ...]]


def precision_context(device: torch.device, mixed_precision: bool) -> AbstractContextManager[None]:
    # The cache of cast weights would go stale inside a graph.
    return torch.autocast(device.type, torch.bfloat16, enabled=mixed_precision, cache_enabled=False)


class NetworkOptimiser:
    def __init__(
        self,
        network: nn.Module,
        beta2: float,
        epsilon: float,
        muon_matrices: Sequence[nn.Parameter] = (),
        mixed_precision: bool = False,
    ) -> None:
        """Adam steps every parameter but `muon_matrices`."""
        self.network = network
        by_muon = set(muon_matrices)
        device = next(network.parameters()).device
        self.graph_runner, self.rate = CudaGraphRunner(device), torch.zeros((), device=device)
        self.muon = Muon(muon_matrices, self.rate, torch.bfloat16 if mixed_precision else torch.float32)
        self.adam = Adam(
            {name: value for name, value in network.named_parameters() if value not in by_muon}, beta2, epsilon
        )

    def step(self, backward: Backward, rate: float, *inputs: Tensor) -> tuple[Tensor, ...]:
        """`backward` and its outputs are as `CudaGraphRunner` has them."""
        self.rate.fill_(rate)
        return self.graph_runner(partial(self._step, backward), *inputs)

    def state(self) -> State:
        momenta = {f"momentum.{number}": momentum for number, momentum in enumerate(self.muon.momenta)}
        return self.adam.state() | momenta

    def load(self, state: State) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(state[name])

    def _step(self, backward: Backward, *inputs: Tensor) -> tuple[Tensor, ...]:
        self.network.zero_grad()
        outputs = backward(*inputs)
        self.adam.step([value.grad for value in self.adam.parameters.values()], self.rate)
        self.muon.step()
        return outputs

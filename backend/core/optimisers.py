"""Adam, Muon, and a network's training step that uses both.

A learning rate may be a tensor, so that it can change between replays of a CUDA graph.
"""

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

MUON_MOMENTUM = 0.95

# A `Backward` takes a batch's tensors, calls backward() on its loss, and returns whatever the caller needs.
Backward = Callable[..., tuple[Tensor, ...]]


class Adam:
    """Adam, through torch's fused function. torch's optimiser classes take over a second to import their compiler."""

    def __init__(self, parameters: State, beta2: float, epsilon: float) -> None:
        self.parameters = parameters
        self.steps = [torch.zeros((), device=value.device) for value in parameters.values()]
        self.exp_avgs, self.exp_avg_sqs = ([torch.zeros_like(value) for value in parameters.values()] for _ in range(2))
        self.options: dict[str, Any] = {"beta1": 0.9, "beta2": beta2, "eps": epsilon, "weight_decay": 0}
        self.options |= {"amsgrad": False, "maximize": False, "fused": True}

    @torch.no_grad()
    def step(self, gradients: list[Any], lr: float | Tensor) -> None:
        values = list(self.parameters.values())
        adam(values, gradients, self.exp_avgs, self.exp_avg_sqs, [], self.steps, lr=lr, **self.options)

    def state(self) -> State:
        """Return the step counts and moments. They are the live tensors, so writing to them changes the optimiser."""
        kinds = {"step": self.steps, "exp_avg": self.exp_avgs, "exp_avg_sq": self.exp_avg_sqs}
        return {
            f"{name}.{kind}": each[index] for index, name in enumerate(self.parameters) for kind, each in kinds.items()
        }


def orthogonalised(matrices: Tensor) -> Tensor:
    """Return matrices with the same singular vectors, and singular values near 1.

    `matrices` is [count, rows, columns], with rows <= columns.
    """
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-20)
    for _ in range(5):  # this is Newton-Schulz iteration, with the quintic that rises fastest from zero
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon:
    """Muon (Jordan et al. 2024): Nesterov momentum, with each matrix's update orthogonalised before it is applied.

    torch.optim.Muon steps one matrix at a time, always in bfloat16. This class batches the matrices of each shape,
    which the networks' small layers need in order to be quick, and takes its learning rate as a tensor.
    """

    def __init__(self, matrices: Sequence[nn.Parameter], lr: Tensor, dtype: torch.dtype) -> None:
        groups = defaultdict(list)
        for matrix in matrices:
            groups[matrix.shape].append(matrix)
        self.groups, self.lr, self.dtype = list(groups.values()), lr, dtype
        self.momenta = [group[0].new_zeros(len(group), *group[0].shape) for group in self.groups]

    @torch.no_grad()
    def step(self) -> None:
        for group, momentum in zip(self.groups, self.momenta, strict=True):
            gradient = torch.stack([matrix.grad for matrix in group if matrix.grad is not None])
            nesterov = gradient.lerp_(momentum.lerp_(gradient, 1 - MUON_MOMENTUM), MUON_MOMENTUM).to(self.dtype)
            rows, columns = group[0].shape
            update = orthogonalised(nesterov) if rows <= columns else orthogonalised(nesterov.mT).mT
            # The update is scaled to the RMS of a typical Adam update, so that one learning rate serves both.
            update = update.float() * (self.lr * 0.2 * max(rows, columns) ** 0.5)
            for matrix, change in zip(group, update, strict=True):
                matrix.sub_(change)


def precision_context(device: torch.device, mixed_precision: bool) -> AbstractContextManager[None]:
    """Return a context that autocasts to bfloat16 if `mixed_precision` is set."""
    # Autocast's cache of cast weights would go stale inside a CUDA graph.
    return torch.autocast(device.type, torch.bfloat16, enabled=mixed_precision, cache_enabled=False)


class NetworkOptimiser:
    """The training steps of a network. On CUDA a whole step, from inputs to new weights, is replayed as one graph."""

    def __init__(
        self,
        network: nn.Module,
        beta2: float,
        epsilon: float,
        muon_matrices: Sequence[nn.Parameter] = (),
        mixed_precision: bool = False,
    ) -> None:
        """Muon updates `muon_matrices`, and Adam updates every other parameter."""
        self.network = network
        muon_parameters = set(muon_matrices)
        device = next(network.parameters()).device
        self.graph_runner, self.lr = CudaGraphRunner(device), torch.zeros((), device=device)
        self.muon = Muon(muon_matrices, self.lr, torch.bfloat16 if mixed_precision else torch.float32)
        self.adam = Adam(
            {name: value for name, value in network.named_parameters() if value not in muon_parameters}, beta2, epsilon
        )

    def step(self, backward: Backward, lr: float, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Call `backward(*inputs)`, update the weights, and return the outputs of `backward`.

        As in `CudaGraphRunner`, `backward` must do the same work each time, and the next step overwrites its outputs.
        """
        self.lr.fill_(lr)
        return self.graph_runner(partial(self._step, backward), *inputs)

    def state(self) -> State:
        momenta = {f"momentum.{index}": momentum for index, momentum in enumerate(self.muon.momenta)}
        return self.adam.state() | momenta

    def load(self, state: State) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(state[name])

    def _step(self, backward: Backward, *inputs: Tensor) -> tuple[Tensor, ...]:
        self.network.zero_grad()
        outputs = backward(*inputs)
        self.adam.step([value.grad for value in self.adam.parameters.values()], self.lr)
        self.muon.step()
        return outputs

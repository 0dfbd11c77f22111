"""Training steps for a network. On CUDA a whole step, from inputs to new weights, is replayed as one graph."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial

import torch
from torch import Tensor, nn

from .adam import Adam
from .field import State
from .muon import Muon
from .replay import Replay

# Takes a batch's tensors, calls backward() on its loss, and returns whatever the caller needs.
Backward = Callable[..., tuple[Tensor, ...]]


def precision_context(device: torch.device, mixed: bool) -> AbstractContextManager[None]:
    # The cache of cast weights would go stale inside a graph.
    return torch.autocast(device.type, torch.bfloat16, enabled=mixed, cache_enabled=False)


class NetworkOptimiser:
    def __init__(
        self,
        network: nn.Module,
        beta2: float,
        epsilon: float,
        muon_matrices: Sequence[nn.Parameter] = (),
        mixed: bool = False,
    ) -> None:
        """Adam steps every parameter but `muon_matrices`."""
        self.network = network
        by_muon = set(muon_matrices)
        device = next(network.parameters()).device
        self.replay, self.rate = Replay(device), torch.zeros((), device=device)
        self.muon = Muon(muon_matrices, self.rate, torch.bfloat16 if mixed else torch.float32)
        self.adam = Adam(
            {name: value for name, value in network.named_parameters() if value not in by_muon}, beta2, epsilon
        )

    def step(self, backward: Backward, rate: float, *inputs: Tensor) -> tuple[Tensor, ...]:
        """`backward` and its outputs are as `Replay` has them."""
        self.rate.fill_(rate)
        return self.replay(partial(self._step, backward), *inputs)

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

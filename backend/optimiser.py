"""Training steps for a network. On CUDA a whole step, from inputs to new weights, is replayed as one graph."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import torch
from torch import Tensor, nn

from .field import State
from .muon import Muon

# Takes a batch's tensors, calls backward() on its loss, and returns whatever the caller needs.
Backward = Callable[..., tuple[Tensor, ...]]

EAGER_STEPS = 3  # libraries allocate and tune on first use, which a graph cannot record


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
        self.parameters = {name: value for name, value in network.named_parameters() if value not in by_muon}
        device = next(network.parameters()).device
        # Graphs captured on one stream share a cuBLAS workspace, which is freed with the first of them.
        self.stream = torch.cuda.Stream() if device.type == "cuda" else None
        self.rate = torch.zeros((), device=device)
        self.muon = Muon(muon_matrices, self.rate, torch.bfloat16 if mixed else torch.float32)
        self.adam = torch.optim.Adam(
            self.parameters.values(), self.rate, (0.9, beta2), epsilon, fused=True, capturable=self.stream is not None
        )
        for parameter in self.parameters.values():
            self.adam.state[parameter] = {
                "step": torch.zeros((), device=device),
                "exp_avg": torch.zeros_like(parameter),
                "exp_avg_sq": torch.zeros_like(parameter),
            }
        self.graph: torch.cuda.CUDAGraph | None = None
        self.inputs: list[Tensor] = []
        self.outputs: tuple[Tensor, ...] = ()
        self.eager_steps = 0

    def step(self, backward: Backward, rate: float, *inputs: Tensor) -> tuple[Tensor, ...]:
        """`backward` must be the same each time. The outputs last until the next step. Nothing waits for the device."""
        self.rate.fill_(rate)
        if self.stream is None:
            return self._step(backward, *inputs)
        if [tensor.shape for tensor in inputs] != [tensor.shape for tensor in self.inputs]:
            self.graph, self.inputs, self.eager_steps = None, [torch.empty_like(tensor) for tensor in inputs], 0
        for held, tensor in zip(self.inputs, inputs, strict=True):
            held.copy_(tensor)
        if self.eager_steps < EAGER_STEPS:
            self.eager_steps += 1
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
                return self._step(backward, *self.inputs)
        if self.graph is None:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.outputs = self._step(backward, *self.inputs)
        self.graph.replay()
        return self.outputs

    def forget_graph(self) -> None:
        """Free the recorded step's memory. The next steps record it anew."""
        self.graph, self.inputs, self.outputs = None, [], ()

    def state(self) -> State:
        return {
            f"{name}.{key}": value
            for name, parameter in self.parameters.items()
            for key, value in self.adam.state[parameter].items()
        } | {f"momentum.{number}": momentum for number, momentum in enumerate(self.muon.momenta)}

    def load(self, state: State) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(state[name])

    def _step(self, backward: Backward, *inputs: Tensor) -> tuple[Tensor, ...]:
        self.network.zero_grad()
        outputs = backward(*inputs)
        self.adam.step()
        self.muon.step()
        return outputs

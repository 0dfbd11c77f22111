"""Calling a function of tensors again and again. On CUDA its work is recorded once, and replayed as one graph."""

from collections.abc import Callable

import torch
from torch import Tensor

EAGER_CALLS = 3  # libraries allocate and tune on first use, which a graph cannot record


class CudaGraphRunner:
    def __init__(self, device: torch.device) -> None:
        # Graphs captured on one stream share a cuBLAS workspace, which is freed with the first of them.
        self.stream = torch.cuda.Stream() if device.type == "cuda" else None
        self.graph: torch.cuda.CUDAGraph | None = None
        self.inputs: list[Tensor] = []
        self.outputs: tuple[Tensor, ...] = ()
        self.eager_calls = 0

    def __call__(self, work: Callable[..., tuple[Tensor, ...]], *inputs: Tensor) -> tuple[Tensor, ...]:
        """`work` must be the same each time. The outputs last until the next call. Nothing waits for the device."""
        if self.stream is None:
            return work(*inputs)
        if [tensor.shape for tensor in inputs] != [tensor.shape for tensor in self.inputs]:
            self.reset()
            self.inputs = [torch.empty_like(tensor) for tensor in inputs]
        for held, tensor in zip(self.inputs, inputs, strict=True):
            held.copy_(tensor)
        if self.eager_calls < EAGER_CALLS:
            self.eager_calls += 1
            return work(*self.inputs)
        if self.graph is None:
            graph = torch.cuda.CUDAGraph()
            # By default, a call from any other thread, such as NCCL's watchdog, would spoil the recording.
            with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
                self.outputs = work(*self.inputs)
            self.graph = graph  # only now, as the recording may run out of memory
        self.graph.replay()
        return self.outputs

    def reset(self) -> None:
        """Free the recording's memory. The next calls record anew."""
        self.graph, self.inputs, self.outputs, self.eager_calls = None, [], (), 0

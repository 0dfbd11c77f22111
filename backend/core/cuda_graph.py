"""CUDA graphs for a function of tensors that is called many times."""

from collections.abc import Callable

import torch
from torch import Tensor

WARMUP_CALLS = 3  # libraries allocate and tune on first use, which a graph cannot capture


class CudaGraphRunner:
    """A runner that captures a function as a CUDA graph and replays it. On other devices it just calls the function."""

    def __init__(self, device: torch.device) -> None:
        # Each runner has its own stream. Graphs captured on one stream share a cuBLAS workspace, which is freed along
        # with the first of them.
        self.stream = torch.cuda.Stream() if device.type == "cuda" else None
        self.graph: torch.cuda.CUDAGraph | None = None
        self.inputs: list[Tensor] = []
        self.outputs: tuple[Tensor, ...] = ()
        self.warmup_calls = 0

    def __call__(self, function: Callable[..., tuple[Tensor, ...]], *inputs: Tensor) -> tuple[Tensor, ...]:
        """Return `function(*inputs)`. A replay does not wait for the device.

        `function` must do the same work on every call, and the outputs are valid only until the next call. Inputs of
        new shapes cause a new capture.
        """
        if self.stream is None:
            return function(*inputs)
        if [tensor.shape for tensor in inputs] != [tensor.shape for tensor in self.inputs]:
            self.reset()
            self.inputs = [torch.empty_like(tensor) for tensor in inputs]
        for static, tensor in zip(self.inputs, inputs, strict=True):
            static.copy_(tensor)
        if self.warmup_calls < WARMUP_CALLS:
            self.warmup_calls += 1
            return function(*self.inputs)
        if self.graph is None:
            graph = torch.cuda.CUDAGraph()
            # By default, a call from any other thread, such as NCCL's watchdog, would invalidate the capture.
            with torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local"):
                self.outputs = function(*self.inputs)
            self.graph = graph  # this is set last, because the capture may run out of memory
        self.graph.replay()
        return self.outputs

    def reset(self) -> None:
        """Free the graph's memory. The following calls warm up and capture it again."""
        self.graph, self.inputs, self.outputs, self.warmup_calls = None, [], (), 0

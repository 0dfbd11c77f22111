"""Joining the other processes that torchrun has started, each with a GPU of its own."""

import atexit
import json
import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any

import torch
from torch import distributed

from ...datasets.errors import UserError
from .environment import place_in_torchrun
from .process_group import SINGLE_PROCESS, ProcessGroup, ProcessGroupError

PATIENCE = timedelta(days=14)  # one may wait for another's whole training. A death is noticed at once all the same
# Whoever drops a finished exchange last frees its tensors. If that is gloo's thread while Python exits, it aborts.
_latest: deque[Any] = deque(maxlen=4)


class TorchrunGroup(ProcessGroup):
    def _exchange(self, message: dict[str, Any]) -> list[dict[str, Any]]:
        """As JSON, since torch's own functions for objects unpickle whatever they receive."""
        text = json.dumps(message, default=str).encode()
        sizes = self._all_gather(torch.tensor([len(text)], device="cpu"))
        padded = bytearray(text.ljust(int(sizes.max())))
        return [
            json.loads(row.numpy().tobytes()) for row in self._all_gather(torch.frombuffer(padded, dtype=torch.uint8))
        ]

    def _all_gather(self, own: torch.Tensor) -> torch.Tensor:
        everyone = own.new_empty(self.size, len(own))
        with collective_errors():
            _latest.append(distributed.all_gather(list(everyone), own, async_op=True))
            _latest[-1].wait()
        return everyone


@cache
def join_process_group() -> ProcessGroup:
    """Alone, unless torchrun has started several."""
    rank, size = place_in_torchrun()
    if size == 1:
        return SINGLE_PROCESS
    if gpus := torch.cuda.device_count():
        _keep_own_gpu(gpus)
    if not distributed.is_initialized():
        backend = "cpu:gloo,cuda:nccl" if gpus and distributed.is_nccl_available() else "gloo"
        with collective_errors():
            distributed.init_process_group(backend, timeout=PATIENCE)
        atexit.register(distributed.destroy_process_group)
    return TorchrunGroup(rank, size)


@contextmanager
def collective_errors() -> Iterator[None]:
    """Around calls that need the other processes."""
    try:
        yield
    except RuntimeError as error:
        cause = str(error).partition("] ")[2].partition(". ")[0] or str(error).partition("\n")[0]
        raise ProcessGroupError(f"Another process of this job has ended or cannot be reached ({cause}).") from error


def _keep_own_gpu(count: int) -> None:
    """Quadrants always takes the first GPU, so the others are hidden before CUDA starts."""
    names = os.getenv("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")
    os.environ["CUDA_VISIBLE_DEVICES"] = names[int(os.environ["LOCAL_RANK"]) % count]
    if torch._C._cuda_getDeviceCount() > 1:  # the public count does not ask CUDA itself
        raise UserError("CUDA has already started on every GPU. Call nerfsmith before torch.cuda is used at all.")

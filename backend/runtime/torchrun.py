"""The process group of a job that torchrun started, built on torch.distributed. Each process uses one GPU."""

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
from .environment import rank_and_world_size
from .process_group import SINGLE_PROCESS, ProcessGroup, ProcessGroupError

# One process may have to wait for another's whole training. A process that dies is still noticed at once.
COLLECTIVE_TIMEOUT = timedelta(days=14)
# The thread that drops the last reference to a finished collective frees its tensors. If that is gloo's thread while
# Python is exiting, the process aborts. Keeping the latest references here prevents that.
_recent_collectives: deque[Any] = deque(maxlen=4)


class TorchrunGroup(ProcessGroup):
    def _exchange(self, message: dict[str, Any]) -> list[dict[str, Any]]:
        """All-gather the messages as JSON, because torch's `all_gather_object` unpickles whatever it receives."""
        text = json.dumps(message, default=str).encode()
        sizes = self._all_gather(torch.tensor([len(text)], device="cpu"))
        padded = bytearray(text.ljust(int(sizes.max())))
        return [
            json.loads(row.numpy().tobytes()) for row in self._all_gather(torch.frombuffer(padded, dtype=torch.uint8))
        ]

    def _all_gather(self, local: torch.Tensor) -> torch.Tensor:
        gathered = local.new_empty(self.size, len(local))
        with collective_errors():
            _recent_collectives.append(distributed.all_gather(list(gathered), local, async_op=True))
            _recent_collectives[-1].wait()
        return gathered


@cache
def join_process_group() -> ProcessGroup:
    """Join the other processes that torchrun started. If there are none, return a group of one."""
    rank, size = rank_and_world_size()
    if size == 1:
        return SINGLE_PROCESS
    if gpus := torch.cuda.device_count():
        _hide_other_gpus(gpus)
    if not distributed.is_initialized():
        with collective_errors():
            distributed.init_process_group("gloo", timeout=COLLECTIVE_TIMEOUT)
        atexit.register(distributed.destroy_process_group)
    return TorchrunGroup(rank, size)


def nccl_group(group: ProcessGroup, device: torch.device) -> distributed.ProcessGroup | None:
    """Connect the processes' GPUs by NCCL. All processes must call this together.

    Returns None unless each has a GPU of its own, as NCCL requires. Tensors must then go through the CPU and gloo.
    """
    has_nccl = device.type == "cuda" and distributed.is_nccl_available()
    gpus = group.gather(str(torch.cuda.get_device_properties(device).uuid) if has_nccl else None)
    if None in gpus or len(set(gpus)) < group.size:
        return None
    with collective_errors():
        return distributed.new_group(backend="nccl", timeout=COLLECTIVE_TIMEOUT)


@contextmanager
def collective_errors() -> Iterator[None]:
    """Turn the failure of a torch.distributed call in the block into a ProcessGroupError."""
    try:
        yield
    except RuntimeError as error:
        cause = str(error).partition("] ")[2].partition(". ")[0] or str(error).partition("\n")[0]
        raise ProcessGroupError(f"Another process of this job has ended or cannot be reached ({cause}).") from error


def _hide_other_gpus(count: int) -> None:
    """Make only this process's GPU visible, because Quadrants always uses the first. CUDA must not have started."""
    names = os.getenv("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")
    os.environ["CUDA_VISIBLE_DEVICES"] = names[int(os.environ["LOCAL_RANK"]) % count]
    if torch._C._cuda_getDeviceCount() > 1:  # torch.cuda.device_count() would not ask CUDA itself
        raise UserError("CUDA has already started on every GPU.", "Call nerfsmith before torch.cuda is used at all.")

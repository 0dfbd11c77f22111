"""How much memory this process may use, and the cap that holds torch to it on a GPU. All sizes are in bytes."""

import ctypes
import gc
import math
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch

from ...datasets.errors import UserError

GB = 10**9
GPU_LIMIT_VARIABLE, MIN_GPU_LIMIT = "NERFSMITH_GPU_GB", 2 * GB
# Quadrants preallocates this much if the driver has no memory pools. It needs little, as torch holds every array.
KERNEL_POOL_GB = 0.125
# The CUDA context and Quadrants take memory outside torch. Much of it is a stack and a random state for each thread
# that the card can hold, so these two are each a fixed part and a part for each thread.
MAX_CONTEXT = 0.5 * GB, 4096
CONTEXT_GROWTH = 0.2 * GB, 1024  # kernels, cuBLAS and graphs are loaded when they are first used
MAX_GARBAGE = 0.1 * GB  # less than this is not worth the time of a full garbage collection
HOST_FRACTION = 0.75  # of the machine's memory. The rest is for the system, Python and Blender
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def gpu_limit() -> float:
    """Return the user's limit on the whole process's GPU memory, which is infinite if there is none."""
    if not (text := os.getenv(GPU_LIMIT_VARIABLE, "").strip()):
        return math.inf
    with suppress(ValueError):
        if (limit := float(text) * GB) >= MIN_GPU_LIMIT:
            return limit
    raise UserError(
        f"{GPU_LIMIT_VARIABLE} is {text!r}.", f"Give a number of gigabytes from {MIN_GPU_LIMIT // GB} up, or unset it."
    )


def cap_cuda_memory() -> float:
    """Hold torch to what the card has free now and to the user's limit. Returns the most that torch may hold.

    Without a cap, Windows would spill into system memory and become many times slower, instead of failing.
    """
    (free, total), reserved = torch.cuda.mem_get_info(), torch.cuda.memory_reserved()
    card = torch.cuda.get_device_properties(torch.cuda.current_device())
    threads = card.multi_processor_count * card.max_threads_per_multi_processor
    max_context, growth = (fixed + each * threads for fixed, each in (MAX_CONTEXT, CONTEXT_GROWTH))
    # CUDA does not say whose memory is in use. What a context could not account for belongs to other programs.
    context = min(total - free - reserved, max_context)
    cap = max(min(free + reserved, gpu_limit() - context) - growth, 0)
    fraction = min(cap / total, _callers_fraction())
    torch.cuda.set_per_process_memory_fraction(fraction)
    return fraction * total


def free_cuda_memory() -> float:
    """Return how much more torch may allocate, once what earlier jobs have left behind is freed."""
    if torch.cuda.memory_allocated() > MAX_GARBAGE:
        gc.collect()
        torch.cuda.empty_cache()
    return max(cap_cuda_memory() - torch.cuda.memory_allocated(), 0)


def host_memory() -> float:
    """Return how much of the machine's memory training may use. Other programs do not count, so runs are repeatable."""
    if sys.platform == "win32":
        kilobytes = ctypes.c_ulonglong()
        is_known = ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        installed = 1024 * kilobytes.value if is_known else sys.maxsize  # a virtual machine may not say
    else:
        installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        with suppress(OSError, ValueError):  # without a limit, the file is missing or holds "max"
            installed = min(installed, int(CONTAINER_LIMIT.read_text()))
    return HOST_FRACTION * installed


@cache
def _callers_fraction() -> float:
    """A program that calls the API may have capped torch already. That cap is never raised."""
    return float(torch.cuda.get_per_process_memory_fraction())

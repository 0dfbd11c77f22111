"""Choosing the device, and starting Quadrants, the kernel compiler, on it."""

import atexit
import contextlib
import io
import re
import warnings
from collections import deque
from dataclasses import dataclass, field
from typing import Any, Literal

import quadrants as qd
import torch

from ...datasets.errors import Hint, UserError
from ..config.train import Device
from .gpu_check import gpu_fault
from .kernel_cache import kernel_cache
from .memory import KERNEL_POOL_GB, cap_cuda_memory, free_cuda_memory, gpu_limit, host_memory
from .nvidia import has_driver, why_too_old
from .windows_paths import allow_unicode_paths

Arch = Literal["cpu", "cuda", "vulkan"]  # Vulkan runs the GPU form of the kernels on host tensors, for tests


@dataclass(frozen=True)
class Hardware:
    """The device on which torch and the kernels run."""

    arch: Arch
    description: str  # for the user, such as "CPU (8 threads)"
    _queued_events: deque[torch.cuda.Event] = field(default_factory=deque, compare=False)

    @property
    def device(self) -> torch.device:
        return torch.device("cuda" if self.arch == "cuda" else "cpu")

    @property
    def is_gpu(self) -> bool:
        return self.arch != "cpu"

    @property
    def has_bfloat16(self) -> bool:
        """Whether the hardware multiplies bfloat16 natively. Emulated bfloat16 is slower than float32."""
        if self.arch == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return any(torch.cpu.get_capabilities().get(name, False) for name in ("avx512_bf16", "amx_bf16"))

    def free_memory(self) -> float:
        """Return how many bytes of tensors a job that starts now may allocate."""
        if self.arch == "cuda":
            return free_cuda_memory()
        return min(host_memory(), gpu_limit()) if self.is_gpu else host_memory()

    def limit_queue(self, max_calls: int) -> None:
        """Wait until the GPU has finished the work that was queued `max_calls` calls of this method ago.

        This limits how far the host runs ahead. Unlike a full synchronisation, it never leaves the GPU idle.
        """
        if self.arch == "cuda":
            self._queued_events.append(torch.cuda.current_stream().record_event())
            if len(self._queued_events) > max_calls:
                self._queued_events.popleft().synchronize()


_current: Hardware | None = None  # the device on which Quadrants was last started


@atexit.register
def _stop_kernels() -> None:
    """Write the compiled kernels to the cache. Quadrants would leave that to a destructor, which may never run."""
    global _current
    if _current is not None:
        _current = None
        with contextlib.suppress(RuntimeError, UserError):  # if the disk is full, they are compiled again next time
            kernel_cache()  # Quadrants reads the index again, and it may have been damaged since the start
            qd.reset()


def start_kernels(arch: Arch, **options: Any) -> Hardware:
    """Start or restart Quadrants on `arch`, for the whole process. Kernels must then be compiled or loaded again."""
    global _current
    _stop_kernels()
    allow_unicode_paths(options.setdefault("offline_cache_file_path", str(kernel_cache())))
    if arch == "cpu":
        options |= {
            "real_matrix_scalarize": False,  # with the default, no vector instruction is emitted
            "make_cpu_multithreading_loop": False,  # rays differ in cost, so threads take small blocks in turn
            "cpu_max_num_threads": torch.get_num_threads(),
        }
    if arch == "cuda":
        options.setdefault("device_memory_GB", KERNEL_POOL_GB)
    with contextlib.redirect_stdout(io.StringIO()):
        qd.init(arch=getattr(qd, arch), enable_fallback=False, log_level=qd.ERROR, **options)
    if arch == "cuda":
        cap_cuda_memory()
    threads = torch.get_num_threads()
    name = torch.cuda.get_device_name() if arch == "cuda" else f"{threads} thread{'s' * (threads > 1)}"
    _current = Hardware(arch, f"{arch.upper()} ({name})")
    return _current


def select_hardware(choice: Device) -> Hardware:
    """Start the chosen device, unless it is already started. "auto" falls back to the CPU if CUDA cannot be used."""
    if choice == "cpu":
        return _ensure_started("cpu")
    if _current is not None and _current.arch == "cuda":
        cap_cuda_memory()  # other programs may have taken or freed memory since the last job
        return _current
    gpu_limit()  # an invalid limit must be reported as such, and not as a GPU that fails its trial
    try:
        # Run the trial's subprocess before opening the GPU here. Some clusters let only one process at a time hold it.
        if not why_gpu_is_unsupported() and (fault := gpu_fault()):
            raise RuntimeError(f"the GPU failed the trial of `nerfsmith doctor` ({fault})")
        if reason := why_cuda_is_unusable():
            raise RuntimeError(reason)
        return start_kernels("cuda")
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0]
        if choice == "cuda":
            raise UserError(f"CUDA cannot be used: {cause}.", Hint("Use {device cpu} or {device auto}.")) from error
        return Hardware("cpu", f"{_ensure_started('cpu').description}, as {cause}")


def why_gpu_is_unsupported() -> str:
    """Return the reason why no GPU suits both torch and the kernels, or an empty string. This does not open the GPU."""
    if torch.version.hip:  # such a torch presents AMD's cards as CUDA devices
        return "torch is built for AMD's ROCm, and the kernels run only on NVIDIA GPUs"
    if not torch.cuda.is_available():
        if not has_driver():
            return "no NVIDIA GPU was found"
        return "torch finds no GPU that it can use" if torch.version.cuda else "torch is installed for the CPU only"
    with warnings.catch_warnings(action="ignore"):  # torch has its own long warning about an old card
        major, minor = torch.cuda.get_device_capability()
    oldest_built = min(map(int, re.findall(r"\d+", " ".join(torch.cuda.get_arch_list()))), default=0)
    if reason := why_too_old(major + minor / 10):
        return reason
    return "this build of torch is for newer GPUs" if 10 * major + minor < oldest_built else ""


def why_cuda_is_unusable() -> str:
    """Return the reason why nothing can be computed on a GPU, or an empty string if it can."""
    try:
        if reason := why_gpu_is_unsupported():
            return reason
        torch.ones(1, device="cuda").add_(1).item()  # a card that is busy, or too new for this torch, fails only here
    except RuntimeError as error:
        return str(error).strip().splitlines()[0]
    return ""


def _ensure_started(arch: Arch) -> Hardware:
    return _current if _current is not None and _current.arch == arch else start_kernels(arch)

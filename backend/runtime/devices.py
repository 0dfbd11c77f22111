"""Choosing the device, and starting the kernel compiler on it."""

import atexit
import contextlib
import io
from collections import deque
from dataclasses import dataclass, field
from typing import Any, Literal

import quadrants as qd
import torch

from ...datasets.errors import UserError
from ..config.train import Device
from .gpu_check import gpu_fault
from .kernels import kernel_cache
from .nvidia import has_driver

Arch = Literal["cpu", "cuda", "vulkan"]  # Vulkan runs the GPU form of the kernels on host tensors, for tests


@dataclass(frozen=True)
class Hardware:
    arch: Arch
    description: str
    _marks: deque[torch.cuda.Event] = field(default_factory=deque, compare=False)

    @property
    def device(self) -> torch.device:
        return torch.device("cuda" if self.arch == "cuda" else "cpu")

    @property
    def is_gpu(self) -> bool:
        return self.arch != "cpu"

    @property
    def has_bfloat16(self) -> bool:
        """Whether bfloat16 products run in hardware. Emulated, they are slower than float32."""
        if self.arch == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return any(torch.cpu.get_capabilities().get(name, False) for name in ("avx512_bf16", "amx_bf16"))

    def limit_queue(self, calls: int) -> None:
        """Wait until the device has done the work that was queued this many calls ago. It never runs dry."""
        if self.arch == "cuda":
            self._marks.append(torch.cuda.current_stream().record_event())
            if len(self._marks) > calls:
                self._marks.popleft().synchronize()


_running: Hardware | None = None
atexit.register(qd.reset)  # stores the compiled kernels, which Quadrants would leave to a destructor that may not run


def start_kernels(arch: Arch, **options: Any) -> Hardware:
    """Point Quadrants, which is global to the process, at `arch`. Kernels compile anew afterwards."""
    global _running
    _running = None
    options.setdefault("offline_cache_file_path", str(kernel_cache()))
    if arch == "cpu":
        options |= {
            "real_matrix_scalarize": False,  # with the default, no vector instruction is emitted
            "make_cpu_multithreading_loop": False,  # rays differ in cost, so threads take small blocks in turn
            "cpu_max_num_threads": torch.get_num_threads(),
        }
    with contextlib.redirect_stdout(io.StringIO()):
        qd.init(arch=getattr(qd, arch), enable_fallback=False, log_level=qd.ERROR, **options)
    threads = torch.get_num_threads()
    name = torch.cuda.get_device_name() if arch == "cuda" else f"{threads} thread{'s' * (threads > 1)}"
    _running = Hardware(arch, f"{arch.upper()} ({name})")
    return _running


def select_hardware(choice: Device) -> Hardware:
    if choice == "cpu":
        return _ensure("cpu")
    if _running is not None and _running.arch == "cuda":
        return _running
    try:
        # The trial comes first: on some clusters, only one process at a time may hold a GPU.
        if torch.cuda.is_available() and (fault := gpu_fault()):
            raise RuntimeError(f"the GPU failed the trial of `nerfsmith doctor` ({fault})")
        if obstacle := cuda_obstacle():
            raise RuntimeError(obstacle)
        return start_kernels("cuda")
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0]
        if choice == "cuda":
            raise UserError(f"CUDA cannot be used: {cause}. Use --device cpu or --device auto.") from error
        return Hardware("cpu", f"{_ensure('cpu').description}, as {cause}")


def cuda_obstacle() -> str:
    """Why torch cannot compute on a GPU, or nothing."""
    if not torch.cuda.is_available():
        if not has_driver():
            return "no NVIDIA GPU was found"
        return "torch finds no GPU that it can use" if torch.version.cuda else "torch is installed for the CPU only"
    try:
        torch.ones(1, device="cuda").add_(1).item()  # a card too old for this torch fails only here
    except RuntimeError as error:
        return str(error).strip().splitlines()[0]
    return ""


def _ensure(arch: Arch) -> Hardware:
    return _running if _running is not None and _running.arch == arch else start_kernels(arch)

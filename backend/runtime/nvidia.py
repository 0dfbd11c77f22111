"""Asking the NVIDIA driver about the GPU, which works whether or not torch can use it. Standard library only."""

import shutil
from dataclasses import dataclass

from .processes import run_with_timeout

NVIDIA_SMI = "nvidia-smi"  # the driver installs this on the PATH
MIN_CAPABILITY = 6.0  # Quadrants compiles for no older card than a GeForce 10


@dataclass(frozen=True)
class GpuInfo:
    name: str
    capability: float  # the CUDA compute capability, such as 8.6
    driver: str  # the driver's version


def why_too_old(capability: float) -> str:
    """Return the reason why the kernels cannot run on a card of this compute capability, or else an empty string."""
    if capability >= MIN_CAPABILITY:
        return ""
    return f"the GPU has compute capability {capability}, and the kernels need {MIN_CAPABILITY} (a GeForce 10) or later"


def has_driver() -> bool:
    """Return whether the NVIDIA driver is installed. This is quick, since it starts no process."""
    return shutil.which(NVIDIA_SMI) is not None


def newest_gpu() -> GpuInfo | None:
    """Return the card with the highest compute capability, or None if there is no card.

    The result is also None if the driver is broken, or too old to answer the query, and therefore too old for torch.
    """
    process = run_with_timeout([NVIDIA_SMI, "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"], 30)
    try:
        rows = [line.rsplit(", ", 2) for line in process.stdout.strip().splitlines()]
        cards = [GpuInfo(name, float(capability), driver) for name, capability, driver in rows]
    except ValueError:
        return None
    return max(cards, key=lambda card: card.capability, default=None)

"""Whether this machine can run the backend, and which build of torch it needs."""

import platform
import sys
import sysconfig
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec

from ...backend.runtime.nvidia import MIN_CAPABILITY, GpuInfo

TORCH_INDEX = "https://download.pytorch.org/whl"
# The platforms for which both torch and Quadrants publish wheels.
PROCESSORS = {"linux": ("x86_64", "aarch64"), "win32": ("amd64",), "darwin": ("arm64",)}
OLDEST_GLIBC = (2, 28)
PYTHONS = ((3, 11), (3, 12), (3, 13), (3, 14))


@dataclass(frozen=True)
class Machine:
    system: str  # as sys.platform
    processor: str  # the architecture that Blender was built for
    release: tuple[int, ...]  # the version of macOS, or of glibc on Linux
    python: tuple[int, int]
    has_venv: bool  # some Linux distributions ship venv as a separate package

    def unsupported_reason(self) -> str:
        """Say why the backend cannot be set up on this machine, or return "" if it can."""
        if self.system == "darwin" and self.processor != "arm64":
            return "Training needs an Apple silicon Mac, and the Blender that is built for it."
        if self.processor not in PROCESSORS.get(self.system, ()):
            return f"The libraries for training are not published for {self.system} on {self.processor}."
        if self.system == "darwin" and self.release < (15,) and (self.release < (14,) or self.python >= (3, 12)):
            # The newer Quadrants, which is for Python 3.12 and later, needs the newer macOS.
            return "Training needs macOS 15 or later, or macOS 14 with Blender 4.2 to 5.0."
        if self.system == "linux" and self.release < OLDEST_GLIBC:
            return f"Training needs a newer Linux, with glibc {_dotted(OLDEST_GLIBC)} or later."
        if self.python not in PYTHONS:
            return (
                f"The backend does not run on this Blender's Python {_dotted(self.python)}. "
                "Use a Blender from blender.org, or choose an existing environment."
            )
        if not self.has_venv:
            return (
                "This Blender's Python cannot make environments. Install your system's python3-venv package "
                "and restart Blender, or use a Blender from blender.org."
            )
        return ""


@dataclass(frozen=True)
class TorchBuild:
    cuda: bool
    label: str = ""  # a build on PyTorch's own index, such as "cu126"; empty for pip's default build

    def requirement(self, version: str) -> str:
        return f"torch=={version}+{self.label}" if self.label else f"torch=={version}"

    @property
    def index(self) -> str:
        return f"{TORCH_INDEX}/{self.label}"


@dataclass(frozen=True)
class InstallSizes:
    """The approximate sizes of the download and of the installed environment, in bytes."""

    download: float
    installed: float

    @property
    def peak(self) -> float:
        return self.installed + 2 * self.download  # the wheels, and pip's cache of them

    @classmethod
    def of(cls, system: str, cuda: bool) -> "InstallSizes":
        if cuda:
            return cls(3e9, 6.5e9)
        return cls(3.6e8, 1.5e9) if system == "linux" else cls(3e8, 1.2e9)


@cache
def this_machine() -> Machine:
    # platform.machine() on Windows names the hardware, but Blender may be running under emulation.
    processor = sysconfig.get_platform().removeprefix("win-") if sys.platform == "win32" else platform.machine()
    release = platform.mac_ver()[0] if sys.platform == "darwin" else platform.libc_ver()[1]
    numbers = tuple(int(part) for part in release.split(".") if part.isdigit())
    has_venv = all(map(find_spec, ("venv", "ensurepip")))
    return Machine(sys.platform, processor, numbers, sys.version_info[:2], has_venv)


def torch_build(system: str, card: GpuInfo | None) -> TorchBuild:
    """Choose the build of torch for a platform and an NVIDIA card.

    pip's default is the CUDA 13 build on Linux, which takes several gigabytes, and a CPU build on Windows and macOS.
    """
    if card is not None and system != "darwin":
        driver = int(card.driver.split(".")[0])
        if card.capability >= 7.5 and driver >= 580:
            return TorchBuild(cuda=True, label="" if system == "linux" else "cu130")
        if MIN_CAPABILITY <= card.capability < 10 and driver >= 525:
            return TorchBuild(cuda=True, label="cu126")
    return TorchBuild(cuda=False, label="cpu" if system == "linux" else "")


def format_size(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def _dotted(numbers: tuple[int, ...]) -> str:
    return ".".join(map(str, numbers))

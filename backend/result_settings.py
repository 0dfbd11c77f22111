"""What to render, score and export, defined once. Standard library only: the add-on imports this."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..datasets.errors import UserError
from .checks import require_choice, require_positive
from .settings import Device, Split

Pass = Literal["depth", "disparity"]


@dataclass(frozen=True)
class RenderSettings:
    split: Literal[Split, "spiral"] | None = None
    """Render this split's cameras, or the spiral path of an LLFF dataset."""
    cameras: Path | None = None
    """Render the cameras of a transforms file, given in the dataset's frame."""
    orbit: int | None = None
    """Render this many views on a circle around the subject."""
    downscale: int = 1
    """Divide the cameras' width and height by this."""
    passes: tuple[Pass, ...] = ()
    """Also write these, as 32-bit TIFFs in scene units. They are 0 where a ray met nothing."""
    video: bool = False
    """Also write video.mp4, on white."""
    device: Device = "auto"
    """auto takes CUDA where it works, else the CPU."""

    def __post_init__(self) -> None:
        if sum(choice is not None for choice in (self.split, self.cameras, self.orbit)) != 1:
            raise UserError("Say which views to render with exactly one of --split, --cameras and --orbit.")
        require_choice("device", self.device, Device)
        for name in self.passes:
            require_choice("a pass", name, Pass)
        require_positive("orbit", self.orbit)
        require_positive("downscale", self.downscale)


@dataclass(frozen=True)
class EvalSettings:
    split: Split = "test"
    """The views to score against."""
    every: int = 1
    """Score only every so many of them."""
    dataset: Path | None = None
    """Where the dataset is, if it has moved since training."""
    lpips: bool = False
    """Also score by LPIPS. Needs the lpips extra, and downloads VGG16 once."""
    errors: Path | None = None
    """A folder for images of the absolute error, amplified four times."""
    device: Device = "auto"
    """auto takes CUDA where it works, else the CPU."""

    def __post_init__(self) -> None:
        require_choice("split", self.split, Split)
        require_choice("device", self.device, Device)
        require_positive("every", self.every)


@dataclass(frozen=True)
class ExportSettings:
    resolution: int = 256
    """Density samples along the subject's longest side, from 16 to 768."""
    device: Device = "auto"
    """auto takes CUDA where it works, else the CPU."""

    def __post_init__(self) -> None:
        require_choice("device", self.device, Device)
        if not 16 <= self.resolution <= 768:
            raise UserError(f"resolution is {self.resolution}. Give a number from 16 to 768.")

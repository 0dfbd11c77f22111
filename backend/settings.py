"""Each setting, defined once: for the command line, the panel, the Python API and a run's config.json.

Standard library only: the add-on imports this.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from ..datasets.errors import UserError

Preset = Literal["fast", "nerf", "paper"]
Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "float32", "mixed"]
Split = Literal["train", "val", "test"]

DEFAULT_SECONDS = {"fast": 120.0, "nerf": 1200.0}
PAPER_STEPS = 500_000


def require_choice(name: str, value: object, choices: object) -> None:
    if value not in get_args(choices):
        raise UserError(f"{name} is {value!r}. Choose one of: {', '.join(get_args(choices))}.")


def require_positive(name: str, value: float | None) -> None:
    if value is not None and not 0 < value < math.inf:
        raise UserError(f"{name} is {value}. Give a number above zero.")


@dataclass(frozen=True)
class TrainSettings:
    preset: Preset = "fast"
    """fast: a sparse grid. nerf: the paper's two networks, with empty space skipped. paper: the released recipe."""
    seconds: float | None = None
    """Fit the whole run into this time. By default fast takes 120 and nerf 1200."""
    steps: int | None = None
    """Train for this many steps instead. By default paper takes 500,000."""
    downscale: int = 1
    """Divide the images' width and height by this."""
    device: Device = "auto"
    """auto takes CUDA where it works, else the CPU."""
    precision: Precision = "auto"
    """mixed runs the networks in bfloat16. auto does so where the hardware gains by it, except for paper."""
    seed: int = 0
    """Seeds the initial weights and the choice of rays."""

    def __post_init__(self) -> None:
        require_choice("preset", self.preset, Preset)
        require_choice("device", self.device, Device)
        require_choice("precision", self.precision, Precision)
        for name in ("seconds", "steps", "downscale"):
            require_positive(name, getattr(self, name))
        if self.seconds is not None and self.steps is not None:
            raise UserError("Both seconds and steps are set. Give only one of them.")


@dataclass(frozen=True)
class RenderSettings:
    split: Split | None = None
    """Render this split's cameras."""
    cameras: Path | None = None
    """Render the cameras of a transforms file, given in the dataset's frame."""
    orbit: int | None = None
    """Render this many views on a circle around the subject."""
    downscale: int = 1
    """Divide the cameras' width and height by this."""
    video: bool = False
    """Also write video.mp4, on white."""
    device: Device = "auto"
    """auto takes CUDA where it works, else the CPU."""

    def __post_init__(self) -> None:
        if sum(choice is not None for choice in (self.split, self.cameras, self.orbit)) != 1:
            raise UserError("Say which views to render with exactly one of --split, --cameras and --orbit.")
        require_choice("device", self.device, Device)
        require_positive("orbit", self.orbit)
        require_positive("downscale", self.downscale)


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

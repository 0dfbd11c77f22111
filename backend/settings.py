"""Each setting, defined once: for the command line, the panel, the Python API and a run's config.json.

Standard library only: the add-on imports this.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ..datasets.errors import UserError
from .checks import require_choice, require_positive
from .method import ABLATIONS, Method

Preset = Literal["fast", "nerf", "paper"]
Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "float32", "mixed"]
Pass = Literal["depth", "disparity"]
Split = Literal["train", "val", "test"]

DEFAULT_SECONDS = {"fast": 120.0, "nerf": 1200.0}
PAPER_STEPS = {"synthetic": 500_000, "deepvoxels": 200_000, "llff": 200_000}


@dataclass(frozen=True)
class TrainSettings:
    preset: Preset = "fast"
    """fast: a sparse grid. nerf: the paper's two networks, with empty space skipped. paper: the released recipe."""
    seconds: float | None = None
    """Fit the whole run into this time. By default fast takes 120 and nerf 1200."""
    steps: int | None = None
    """Train for this many steps instead. By default paper takes those of the released recipe."""
    downscale: int = 1
    """Divide the images' width and height by this."""
    device: Device = "auto"
    """auto takes CUDA where it works, else the CPU."""
    precision: Precision = "auto"
    """mixed runs the networks in bfloat16. auto does so where the hardware gains by it, except for paper."""
    seed: int = 0
    """Seeds the initial weights and the choice of rays."""
    ablation: str | None = None
    """A row of the paper's table 2, such as no-encoding. See `nerfsmith ablate`."""
    method: Method = field(default_factory=Method)

    def __post_init__(self) -> None:
        require_choice("preset", self.preset, Preset)
        require_choice("device", self.device, Device)
        require_choice("precision", self.precision, Precision)
        for name in ("seconds", "steps", "downscale"):
            require_positive(name, getattr(self, name))
        if self.seconds is not None and self.steps is not None:
            raise UserError("Both seconds and steps are set. Give only one of them.")
        if self.ablation is not None and self.ablation not in ABLATIONS:
            raise UserError(f"ablation is {self.ablation!r}. Choose one of: {', '.join(ABLATIONS)}.")
        if self.preset == "fast" and (self.ablation or self.method.changes()):
            raise UserError(
                "The method's options and ablations are for the paper's networks. Add --preset paper or nerf."
            )

    def method_changes(self) -> dict[str, Any]:
        return (ABLATIONS[self.ablation].method.changes() if self.ablation else {}) | self.method.changes()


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
class ImportSettings:
    checkpoint: Path | None = None
    """A .tar file. By default, the latest beside the config or in its log folder."""
    dataset: Path | None = None
    """The dataset, if it is not where the config says."""
    preset: Literal["paper", "nerf"] = "paper"
    """paper renders as nerf-pytorch does. nerf skips empty and hidden space, and is many times faster."""
    device: Device = "auto"
    """auto takes CUDA where it works, else the CPU."""

    def __post_init__(self) -> None:
        require_choice("preset", self.preset, Literal["paper", "nerf"])
        require_choice("device", self.device, Device)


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

"""The settings of train and import. A run stores its TrainSettings in config.json. Standard library only."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ...datasets.errors import Hint, UserError
from .nerf_method import ABLATIONS, Method
from .scene import BACKGROUNDS, parse_colour, parse_up
from .validation import require_choice, require_positive, require_range, require_types

Preset = Literal["fast", "splats", "nerf", "paper"]
Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "float32", "mixed"]
SpaceKind = Literal["auto", "bounded", "forward-facing", "unbounded"]
Split = Literal["train", "val", "test"]

# These set the length of a run that is given neither seconds nor steps. PAPER_STEPS is keyed by dataset family.
DEFAULT_SECONDS = {"fast": 120.0, "splats": 180.0, "nerf": 1200.0}
SPLAT_COUNT_RANGE = (100, 20_000_000)
PAPER_STEPS = {"synthetic": 500_000, "deepvoxels": 200_000, "llff": 200_000}


@dataclass(frozen=True)
class TrainSettings:
    preset: Preset = "fast"
    """fast: a sparse grid, for a quick look and for meshes. splats: 3D Gaussians, for the best quality and to share.
    nerf: the paper's two networks, with empty space skipped. paper: the released recipe."""
    seconds: float | None = None
    """Fit the whole run into this time. By default, fast takes 120 seconds, splats 180 and nerf 1200."""
    steps: int | None = None
    """Train for this many steps instead. By default, paper takes as many as the released recipe."""
    downscale: int = 1
    """Divide the images' width and height by this."""
    device: Device = "auto"
    """auto uses CUDA if it works, and otherwise the CPU."""
    precision: Precision = "auto"
    """mixed runs the networks in bfloat16. auto does so on hardware where that is faster, except for paper."""
    seed: int = 0
    """The random seed of the initial weights and the choice of rays."""
    train_on_all: bool = False
    """Hold no views out. Otherwise, if there are no test images, every 8th photo is held out for scoring."""
    space: SpaceKind = "auto"
    """bounded: a lone object. forward-facing: all cameras look one way. unbounded: a subject and its surroundings."""
    centre: tuple[float, float, float] | None = None
    """With --radius, where the subject is in the dataset's coordinates. An unbounded scene is sharpest there."""
    radius: float | None = None
    """Half the side of the cube around --centre that holds the subject."""
    checkpoint_seconds: float = 60.0
    """The time between checkpoints, which is the most that a killed run can lose."""
    ablation: str | None = None
    """A row of the paper's table 2, such as no-encoding. See `nerfsmith ablate`."""
    method: Method = field(default_factory=Method)
    background: str = "auto"
    """transparent: by alpha. masks: cut away by the masks. scene: part of the scene. Or white, black or #rrggbb."""
    up: str = "auto"
    """The up direction in the dataset's coordinates, for orbits and upright results: an axis such as -y, or x,y,z."""
    keep_bad_views: bool = False
    """Train on every view. Otherwise, all presets but paper leave out those that disagree with all the others."""
    max_splats: int | None = None
    """Keep to this many Gaussians. By default, their number follows from the time, up to what fits in memory."""

    def __post_init__(self) -> None:
        require_types(self)
        require_choice("preset", self.preset, Preset)
        require_choice("device", self.device, Device)
        require_choice("precision", self.precision, Precision)
        require_choice("space", self.space, SpaceKind)
        if self.background not in BACKGROUNDS:
            parse_colour(self.background)
        parse_up(self.up)
        for name in ("seconds", "steps", "downscale", "radius", "checkpoint_seconds"):
            require_positive(name, getattr(self, name))
        require_range("max_splats", self.max_splats, *SPLAT_COUNT_RANGE)
        if self.max_splats and self.preset != "splats":
            raise UserError(f"{self.preset} has no splats.", Hint("Add {preset splats}, or leave {max_splats} out."))
        if self.seconds is not None and self.steps is not None:
            raise UserError("Both seconds and steps are set.", "Give only one of them.")
        if (self.centre is None) != (self.radius is None) or not all(map(math.isfinite, self.centre or ())):
            raise UserError(
                "The subject's position is incomplete or invalid.",
                Hint("Give both {centre}, as three finite numbers, and {radius}."),
            )
        if self.preset == "paper" and (self.space != "auto" or self.radius):
            raise UserError("paper keeps the released code's space.", Hint("Leave {space}, {centre} and {radius} out."))
        if self.preset == "nerf" and self.space == "unbounded":
            raise UserError(
                "Only the presets fast and splats train an unbounded space.",
                Hint("Choose {preset fast}, {preset splats} or another {space}."),
            )
        if self.ablation is not None and self.ablation not in ABLATIONS:
            raise UserError(f"ablation is {self.ablation!r}.", f"Choose one of: {', '.join(ABLATIONS)}.")
        if not self.has_networks and (self.ablation or self.method.changes()):
            raise UserError(
                "The method's options and ablations are for the paper's networks.", Hint("Add {preset paper} or nerf.")
            )

    @property
    def has_networks(self) -> bool:
        """Whether the preset trains the paper's networks."""
        return self.preset in ("nerf", "paper")

    def method_changes(self) -> dict[str, Any]:
        """Return the recipe's values that the ablation and `method` override. `method` wins where both give one."""
        return (ABLATIONS[self.ablation].method.changes() if self.ablation else {}) | self.method.changes()


PAPER = TrainSettings(preset="paper")  # the default settings of `ablate`


@dataclass(frozen=True)
class ImportSettings:
    checkpoint: Path | None = None
    """A .tar file. By default, the latest beside the config or in its log folder."""
    dataset: Path | None = None
    """The dataset, if it is not where the config says."""
    preset: Literal["paper", "nerf"] = "paper"
    """paper renders as nerf-pytorch does. nerf skips empty and hidden space, and is many times faster."""
    device: Device = "auto"
    """auto uses CUDA if it works, and otherwise the CPU."""

    def __post_init__(self) -> None:
        require_types(self)
        require_choice("preset", self.preset, Literal["paper", "nerf"])
        require_choice("device", self.device, Device)

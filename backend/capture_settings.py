"""What a capture renders, defined once for the command line, the panel and the Python API.

Needs only numpy and the standard library: the add-on imports this.
"""

import re
from dataclasses import dataclass

from ..datasets.dataset import SPLITS
from ..datasets.errors import UserError
from ..datasets.rigs import Layout
from .checks import require_choice

MAX_VIEWS = 10_000
MIN_SIDE, MAX_SIDE = 4, 16_384
MAX_SAMPLES = 2**24  # Cycles' own limit


@dataclass(frozen=True)
class CaptureSettings:
    views: str = "100,100,200"
    """How many training, validation and test views to render."""
    resolution: str = "800"
    """The images' size in pixels: one number for a square, or WxH."""
    samples: int = 32
    """Cycles samples for each pixel."""
    held_out_samples: int | None = None
    """Samples for validation and test views, if they are to have more. Their noise caps the score of any field."""
    denoise: bool = False
    """Denoise each image. Training averages noise out by itself, so this mostly serves to score against."""
    layout: Layout = "hemisphere"
    """hemisphere looks from above and from the sides. sphere also looks from below."""
    subject: tuple[str, ...] = ()
    """Names of the objects, with their children, or collections to capture. By default, everything that renders."""
    seed: int = 0
    """Seeds the training and validation poses and the render noise."""

    def __post_init__(self) -> None:
        require_choice("layout", self.layout, Layout)
        if not re.fullmatch(r"\d+, *\d+, *\d+", str(self.views)):
            raise UserError(f"views is {self.views!r}. Give training, validation and test counts, as in 100,100,200.")
        if self.counts["train"] < 1 or max(self.counts.values()) > MAX_VIEWS:
            raise UserError(f"views is {self.views}. Give at least one training view and at most {MAX_VIEWS} a split.")
        if not re.fullmatch(r"\d+([xX×]\d+)?", str(self.resolution)):
            raise UserError(f"resolution is {self.resolution!r}. Give one number or WxH, as in 800 or 800x600.")
        if not all(MIN_SIDE <= side <= MAX_SIDE for side in self.size):
            raise UserError(f"resolution is {self.resolution}. Give sides from {MIN_SIDE} to {MAX_SIDE} pixels.")
        for name, samples in (("samples", self.samples), ("held_out_samples", self.held_out_samples)):
            if samples is not None and not 1 <= samples <= MAX_SAMPLES:
                raise UserError(f"{name} is {samples}. Give a number from 1 to {MAX_SAMPLES}.")
        if self.seed < 0:
            raise UserError(f"seed is {self.seed}. Give zero or more.")
        if isinstance(self.subject, str):
            raise UserError(f"subject is {self.subject!r}. Give a sequence of names, as in ({self.subject!r},).")

    def samples_of(self, split: str) -> int:
        return self.samples if split == "train" else self.held_out_samples or self.samples

    @property
    def counts(self) -> dict[str, int]:
        return dict(zip(SPLITS, map(int, self.views.split(",")), strict=True))

    @property
    def size(self) -> tuple[int, int]:
        sides = re.findall(r"\d+", str(self.resolution))
        return int(sides[0]), int(sides[-1])

"""The one field interface. Fields see rays in their own space, never cameras."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from .rays import Rays

State = dict[str, Tensor]


@dataclass(frozen=True)
class Batch:
    rays: Rays
    targets: Tensor  # [rays, 4]: colour on the background, and alpha, which is negative where it is unknown
    importance: Tensor  # [rays]: the weight of each ray's loss, about 1
    has_alpha: bool
    background: tuple[float, float, float]
    depths: Tensor  # [rays]: a field may fill in the t of what each met, for a sampler to keep neighbours together

    def __getitem__(self, rows: slice) -> "Batch":
        parts = self.rays[rows], self.targets[rows], self.importance[rows]
        return Batch(*parts, self.has_alpha, self.background, self.depths[rows])


@dataclass(frozen=True)
class RenderOutput:
    colour: Tensor  # [rays, 3], premultiplied by opacity
    opacity: Tensor  # [rays]
    depth: Tensor  # [rays]: the mean t of what the ray met, or 0 where it met nothing


class Field(Protocol):
    def batch_size(self, progress: float) -> int:
        """How many rays the next call of `fit` wants."""

    def saturation(self) -> float:
        """The share that it has had of the training that does it good. A run on the clock ends early at 1."""

    def stage(self, progress: float) -> str:
        """What `fit` is doing, in words for the user."""

    def fit(self, batch: Batch, progress: float, generator: torch.Generator) -> Tensor:
        """Take one step. Returns each ray's mean squared colour error, valid until the next step."""

    def render(self, rays: Rays) -> RenderOutput: ...

    def density(self, points: Tensor) -> Tensor:
        """Extinction per unit length [points] at [points, 3]."""

    def state(self, resumable: bool) -> State:
        """All that rendering needs and, if `resumable`, all that further training needs."""

    def is_finite(self) -> bool:
        """Whether every weight is a number."""

    def reduce_memory(self) -> str | None:
        """Make the next steps need less memory and say how, or return None if nothing is left to give up."""

    def checkpoint_bytes(self) -> int:
        """Roughly what both states take, so that a time budget can leave room for saving them."""


def prefixed(prefix: str, state: State) -> State:
    return {f"{prefix}.{name}": tensor for name, tensor in state.items()}


def section(prefix: str, state: State) -> State:
    return {name.removeprefix(f"{prefix}."): tensor for name, tensor in state.items() if name.startswith(f"{prefix}.")}

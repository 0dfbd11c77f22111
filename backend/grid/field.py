"""The `fast` field."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..devices import Hardware
from ..field import Batch, Rendered, State, mean_depth, prefixed, section
from ..hull import Voxels
from ..optimiser import NetworkOptimiser
from ..rays import Rays
from .bricks import Layout
from .learning import Gradients, Penalties, Rates, apply_gradients, backpropagate
from .marching import WIDTH, Stride, Tape
from .schedule import FIRST_CELLS, MIN_FOOTPRINTS, Schedule
from .shading import Shader
from .volume import Volume, regridded

STRIDE = Stride(step=0.8, min_weight=4e-3, min_transmittance=1e-2)
PENALTIES = Penalties(spread=0.004, density_roughness=2e-4, feature_roughness=5e-4)
TAPE_LENGTH = 95  # odd, so that the rays' tapes do not compete for the same cache sets
# With no hull the grid starts as fog all the way to the cameras, which must be thin and smooth to leave no floaters.
FIRST_THICKNESS, FIRST_THICKNESS_WITHOUT_HULL = 0.05, 0.01  # of one cell
PENALTIES_WITHOUT_HULL = Penalties(spread=0.002, density_roughness=3e-3, feature_roughness=5e-3)
ALPHA_WEIGHT = 0.1
RATES = Rates(density=0.55, features=0.17, decay=0.96, density_epsilon=1e-10, feature_epsilon=1e-8)
SHADER_RATE, SHADER_FALL = 1e-2, 0.02


@dataclass(frozen=True)
class Sizes:
    early_batch: int  # while the grid is coarse, many small steps do more than a few large ones
    batch: int
    shader_width: int
    max_rows: int


EARLY_PROGRESS = 0.12
SMALLEST_BATCH = 512
CPU_SIZES = Sizes(4096, 4096, 64, 8_000_000)  # trains within 3 GB
CUDA_SIZES = Sizes(16384, 65536, 128, 24_000_000)  # fits a card of 8 GB


def _sizes(hardware: Hardware) -> Sizes:
    return CUDA_SIZES if hardware.arch == "cuda" else CPU_SIZES


class GridField:
    def __init__(self, volume: Volume, shader: Shader, schedule: Schedule, hardware: Hardware) -> None:
        self.shader, self.schedule, self.hardware = shader, schedule, hardware
        self.optimiser = NetworkOptimiser(shader, beta2=0.99, epsilon=1e-12)
        self.tape = Tape.empty(0, TAPE_LENGTH, hardware.device)
        self.alpha_weight, self.sizes = 0.0, _sizes(hardware)
        self._hold(volume)

    @classmethod
    def create(
        cls, hull: Voxels, schedule: Schedule, hardware: Hardware, mixed: bool, generator: torch.Generator
    ) -> Self:
        cell = max(float(np.cbrt(np.prod(hull.high - hull.low))) / FIRST_CELLS, 2 * MIN_FOOTPRINTS * schedule.footprint)
        volume = Volume.empty(Layout(regridded(hull, cell)))
        thickness = FIRST_THICKNESS if schedule.has_hull else FIRST_THICKNESS_WITHOUT_HULL
        volume.log_density[volume.layout.used_rows()] = math.log(thickness / cell)
        volume.features.normal_(0, 0.05, generator=generator)[:, -1] = 0
        return cls(volume, Shader(_sizes(hardware).shader_width, mixed, generator), schedule, hardware)

    @classmethod
    def restore(cls, state: State, hardware: Hardware, mixed: bool) -> Self:
        shader = Shader(len(state["shader.layers.0.bias"]), mixed, torch.Generator(hardware.device))
        shader.load_state_dict(section("shader", state))
        volume = Volume.restore(section("volume", state), hardware.device)
        field = cls(volume, shader, Schedule.from_tensor(state["schedule"]), hardware)
        if optimiser := section("optimiser", state):
            field.optimiser.load(optimiser)
            field.schedule.rays_at_prune = field.schedule.rays  # what had been seen is not stored
        return field

    def state(self, resumable: bool) -> State:
        state = prefixed("volume", self.volume.state(resumable)) | prefixed("shader", self.shader.state_dict())
        state["schedule"] = self.schedule.as_tensor()
        return state | (prefixed("optimiser", self.optimiser.state()) if resumable else {})

    def is_finite(self) -> bool:
        return self.volume.is_finite() and all(bool(weights.isfinite().all()) for weights in self.shader.parameters())

    def economise(self) -> str | None:
        if self.sizes.batch <= SMALLEST_BATCH:
            return None
        batch, rows = self.sizes.batch // 2, max(self.sizes.max_rows // 2, self.volume.layout.rows)
        self.sizes = replace(self.sizes, early_batch=min(batch, self.sizes.early_batch), batch=batch, max_rows=rows)
        return f"The grid now keeps to {rows:,} vertices and {batch:,} rays a step."

    def checkpoint_bytes(self) -> int:
        return self.volume.layout.rows * 70  # about two thirds of the rows, in both files

    def stage(self, progress: float) -> str:
        return "Training"

    def batch_size(self, progress: float) -> int:
        sizes = self.sizes
        return sizes.early_batch if progress < EARLY_PROGRESS else sizes.batch

    def fit(self, batch: Batch, progress: float, generator: torch.Generator) -> Tensor:
        self._reshape(progress)
        count, device, factor = len(batch.rays), self.hardware.device, self.schedule.rate_factor(progress)
        if len(self.tape.counts) != count:
            self.tape = Tape.empty(count, TAPE_LENGTH, device)
        self.alpha_weight = ALPHA_WEIGHT * batch.has_alpha
        offsets = torch.rand(count, device=device, generator=generator)
        composite, _ = self.volume.trace(batch.rays, offsets, STRIDE, self.tape)
        shader_rate = SHADER_RATE * SHADER_FALL ** (progress**2)
        gradient, errors = self.optimiser.step(
            self._shading_backward, shader_rate, composite, batch.targets, batch.importance
        )
        self._learn(gradient, replace(RATES, density=RATES.density * factor, features=RATES.features * factor))
        self.schedule.rays += count
        self.schedule.steps_looking += 1
        return errors

    @torch.no_grad()
    def render(self, rays: Rays) -> Rendered:
        composite, depth = self.volume.trace(rays, rays.packed.new_full((len(rays),), 0.5), STRIDE)
        opacity = composite[:, WIDTH - 1].clamp(max=1)
        colour = composite.new_zeros(len(rays), 3)
        for hits in opacity.nonzero()[:, 0].split(1 << 19 if self.hardware.is_gpu else 1 << 13):
            straight, covered = self.shader(composite.index_select(0, hits))
            colour.index_copy_(0, hits, straight * covered)
        return Rendered(colour, opacity, mean_depth(depth, opacity))

    def density(self, points: Tensor) -> Tensor:
        return self.volume.density(points)

    def _hold(self, volume: Volume) -> None:
        self.volume = volume
        self.seen = torch.zeros_like(volume.log_density, dtype=torch.uint8)
        self.gradients: Gradients | None = None

    def _shading_backward(self, composite: Tensor, targets: Tensor, importance: Tensor) -> tuple[Tensor, Tensor]:
        composite = composite.detach().requires_grad_()
        colour, opacity = self.shader(composite)
        errors = ((colour - 1) * opacity + 1 - targets[:, :3]).square().sum(1)
        losses = errors + self.alpha_weight * (opacity[:, 0] - targets[:, 3]).square()
        losses.backward(importance)
        assert composite.grad is not None
        return composite.grad, errors.detach() / 3

    def _learn(self, gradient: Tensor, rates: Rates) -> None:
        if self.hardware.is_gpu and self.gradients is None:
            self.gradients = Gradients.of(self.volume)
        penalties = PENALTIES if self.schedule.has_hull else PENALTIES_WITHOUT_HULL
        backpropagate(self.volume, self.tape, gradient, penalties, rates, self.seen, self.gradients)
        if self.gradients:
            apply_gradients(self.volume, self.gradients, rates)

    def _reshape(self, progress: float) -> None:
        layout, schedule = self.volume.layout, self.schedule
        schedule.rewind_to(progress)
        max_rows = self.sizes.max_rows
        cell = schedule.next_cell(layout.cell, math.prod(layout.cells), progress, max_rows)
        if schedule.should_prune(layout.cell, progress, refining=cell is not None):
            layout.keep_cells_beside(self.seen.view(torch.bool))
            self.seen.zero_()
            schedule.start_looking(progress)
        if cell and layout.occupied.any():
            self.gradients = None
            voxels = layout.voxels.trimmed()
            finer = Layout(regridded(voxels, cell))
            while finer.rows > max_rows:
                finer = Layout(regridded(voxels, finer.cell * 1.02 * (finer.rows / max_rows) ** 0.4))
            self._hold(self.volume.resampled(finer))
            schedule.start_looking(progress)

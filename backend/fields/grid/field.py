"""The `fast` field."""

import math
from collections.abc import Callable
from dataclasses import astuple, dataclass, replace
from typing import Self

import torch
from torch import Tensor

from ....datasets.cameras import Array
from ...core.field import Batch, RenderOutput, State, prefixed, section
from ...core.rays import Rays
from ...data.visual_hull import VoxelMask, cube_side
from ...runtime.devices import Hardware
from .bitsets import BRICK
from .colour_mlp import create_shader, restore_shader, shader_state
from .compression import pack_moments, pack_volume, unpack_volume
from .cpu_engine import RayByRay
from .engine import Engine, Step
from .gpu_engine import BatchByBatch
from .marching import Stride
from .occupancy import Layout
from .schedule import FIRST_CELLS, MIN_FOOTPRINTS, Schedule
from .updates import Penalties, Rates
from .voxel_grid import Volume, refined

STRIDE = Stride(step=0.8, min_weight=1e-2, min_transmittance=1e-2)
VERSION_1_STRIDE = Stride(step=0.8, min_weight=4e-3, min_transmittance=1e-2)  # that run format did not store it
# Until surfaces have formed, faint fog must be free to grow, so the least weight that counts starts lower.
FIRST_STRICTNESS, SETTLED = 0.1, 0.4
# A ray with little more light than the least weight would never find a sample that counts, and so never end.
LEAST_LIGHT = 1.6  # in least weights
SOLID_THICKNESS = 2.0  # of a cell that starts opaque
RATES = Rates(density=0.32, features=0.1, decay=0.96, density_epsilon=1e-10, feature_epsilon=1e-8)
# A GPU steps a vertex once a batch, where a CPU steps it once a ray. Its surfaces form later, but samples cost it less.
GPU_RATE_FACTOR, GPU_MIN_WEIGHT = 1.7, 4e-3
SHADER_RATE, SHADER_FALL = 1e-2, 0.02
VIEW_BLUR = 0.08  # radians. With rays to spare, the shader would tell the training views apart by their direction
RECENT_SHARE = 0.1  # of a step, in the recent error
KEPT_USAGE, USAGE_CARRIED = 0.015, 0.1  # a vertex with less is pruned; the share of it that outlasts a pruning


@dataclass(frozen=True)
class Start:
    """What depends on whether the images' alpha has carved the first grid."""

    thickness: float  # of one cell
    alpha_weight: float
    penalties: Penalties


FROM_HULL = Start(0.05, 0.1, Penalties(spread=0.008, density_roughness=2e-4, feature_roughness=1.5e-3))
# Fog that reaches to the cameras must be thin and smooth to leave no floaters. An empty field has no spread, and must
# not win by that.
FROM_FOG = Start(
    0.01, 0.4, Penalties(0.013, density_roughness=3e-3, feature_roughness=5e-3, nearness=0.02, clearance=2.2)
)


@dataclass(frozen=True)
class Sizes:
    first_batch: int  # while the grid is coarse, many small steps do more than a few large ones
    batch: int
    shader_width: int
    max_rows: int


CPU_SIZES = Sizes(2048, 16384, 64, 16_000_000)  # trains in about 3 GB
CUDA_SIZES = Sizes(16384, 65536, 128, 24_000_000)  # fits a card of 8 GB
ROWS_A_RAY = 128  # the batch grows with the grid
SMALLEST_BATCH = 512


def _sizes(hardware: Hardware) -> Sizes:
    return CUDA_SIZES if hardware.arch == "cuda" else CPU_SIZES


def _start(schedule: Schedule) -> Start:
    return FROM_HULL if schedule.has_hull else FROM_FOG


class GridField:
    def __init__(
        self, volume: Volume, shader: Tensor, schedule: Schedule, stride: Stride, hardware: Hardware, mixed: bool
    ) -> None:
        self.volume, self.shader, self.schedule, self.stride, self.hardware = volume, shader, schedule, stride, hardware
        self.sizes = _sizes(hardware)
        self.engine: Engine = BatchByBatch(shader, mixed) if hardware.is_gpu else RayByRay(shader)
        self._packed: State = {}  # until the next step
        self._recent_error = shader.new_zeros(2)  # a weighted sum, and its weight

    @classmethod
    def create(
        cls,
        start: VoxelMask,
        contracted: bool,
        schedule: Schedule,
        hardware: Hardware,
        mixed: bool,
        generator: torch.Generator,
    ) -> Self:
        """`start` is where there can be anything at all."""
        cell = cube_side(start.low, start.high) / FIRST_CELLS
        cell = max(cell, 2 * MIN_FOOTPRINTS * schedule.footprint, start.cell)
        volume = Volume.empty(Layout.of(start.coarsened(cell), contracted))
        volume.log_density[volume.layout.used_rows()] = math.log(_start(schedule).thickness / cell)
        volume.features.normal_(0, 0.05, generator=generator)[:, -1] = 0
        return cls(volume, create_shader(_sizes(hardware).shader_width, generator), schedule, STRIDE, hardware, mixed)

    @classmethod
    def restore(cls, state: State, hardware: Hardware, mixed: bool) -> Self:
        volume = unpack_volume(section("volume", state), hardware.device)
        schedule = Schedule(*state["schedule"].tolist())
        if "volume.usage" not in state:
            schedule.rays_at_prune = schedule.rays
        stride = Stride(*state["stride"].tolist()) if "stride" in state else VERSION_1_STRIDE
        if "volume.density_moments" not in state:  # it will not train, so the cells that are too faint to count can go
            faintest = math.log(stride.min_weight / (stride.step * volume.layout.cell))
            volume.layout.keep_cells_around(volume.log_density > faintest)
        return cls(volume, restore_shader(section("shader", state), hardware.device), schedule, stride, hardware, mixed)

    def solidify(self, solidity: Callable[[Array], Array]) -> None:
        """Before training, make points as opaque as `solidity` says, from 0 to 1."""
        layout, log_density = self.volume.layout, self.volume.log_density
        rows = layout.used_rows()
        shares = log_density.new_tensor(solidity(layout.positions(rows).cpu().double().numpy()))
        log_density[rows] += shares * (math.log(SOLID_THICKNESS / layout.cell) - log_density[rows])

    def state(self, resumable: bool) -> State:
        self._packed = self._packed or pack_volume(self.volume)
        state = prefixed("volume", self._packed | (pack_moments(self.volume) if resumable else {}))
        for name, numbers in (("schedule", self.schedule), ("stride", self.stride)):
            state[name] = torch.tensor(astuple(numbers), dtype=torch.float64, device="cpu")
        return state | prefixed("shader", shader_state(self.shader))

    def is_finite(self) -> bool:
        return self.volume.is_finite() and bool(self.shader.isfinite().all())

    def reduce_memory(self) -> str | None:
        if self.sizes.batch <= SMALLEST_BATCH:
            return None
        batch, rows = self.sizes.batch // 2, max(self.sizes.max_rows // 2, self.volume.layout.rows)
        self.sizes = replace(self.sizes, first_batch=min(batch, self.sizes.first_batch), batch=batch, max_rows=rows)
        return f"The grid now keeps to {rows:,} vertices and {batch:,} rays a step."

    def checkpoint_bytes(self) -> int:
        return self.volume.layout.rows * 30  # those that are packed, which is what takes the time

    def saturation(self) -> float:
        # Photos disagree with each other. Neither shorter steps nor more smoothing kept a longer run from fitting that.
        # The limit is known only for a CPU, which steps once a ray.
        return 0.0 if self.schedule.has_hull or self.hardware.is_gpu else self.schedule.rays / self.schedule.useful_rays

    def stage(self, progress: float) -> str:
        return "Training"

    def batch_size(self, progress: float) -> int:
        wanted = 1 << (self.volume.layout.rows // ROWS_A_RAY).bit_length() >> 1
        return min(max(wanted, self.sizes.first_batch), self.sizes.batch)

    def fit(self, batch: Batch, progress: float, generator: torch.Generator) -> Tensor:
        self._packed = {}
        self._reshape(progress)
        count, device, step = len(batch.rays), self.hardware.device, self._step(progress, batch.has_alpha)
        if blur := VIEW_BLUR * (1 - self.schedule.slowing):
            batch.rays.views.add_(torch.randn(count, 3, device=device, generator=generator), alpha=blur)
        self.stride = step.stride
        self.schedule.rays += count
        self.schedule.steps_looking += 1
        errors = self.engine.learn(self.volume, batch, torch.rand(count, device=device, generator=generator), step)
        odds_undone = batch.importance.square()
        self._recent_error.lerp_(torch.stack([errors @ odds_undone, odds_undone.sum()]), RECENT_SHARE)
        return errors

    def render(self, rays: Rays) -> RenderOutput:
        return self.engine.draw(self.volume, rays, self.stride)

    def density(self, points: Tensor) -> Tensor:
        return self.volume.density(points)

    def _step(self, progress: float, has_alpha: bool) -> Step:
        schedule, start, is_gpu = self.schedule, _start(self.schedule), self.hardware.is_gpu
        factor = schedule.slowing * schedule.rate_factor(progress) * (GPU_RATE_FACTOR if is_gpu else 1)
        easing = FIRST_STRICTNESS ** max(1 - progress / SETTLED, 0)
        weight = easing * (GPU_MIN_WEIGHT if is_gpu else STRIDE.min_weight)
        return Step(
            Stride(STRIDE.step, weight, max(STRIDE.min_transmittance, LEAST_LIGHT * weight)),
            start.alpha_weight * has_alpha,
            start.penalties,
            replace(RATES, density=RATES.density * factor, features=RATES.features * factor),
            schedule.slowing * SHADER_RATE * SHADER_FALL ** (progress**2),
        )

    def _reshape(self, progress: float) -> None:
        layout, schedule, max_rows = self.volume.layout, self.schedule, self.sizes.max_rows
        schedule.rewind_to(progress)
        cell = None
        if due := schedule.refinement_is_due(progress):
            schedule.note_error(layout.cell, float(self._recent_error[0] / self._recent_error[1].clamp_min(1e-9)))
            cell = schedule.next_cell(layout.cell, layout.cells.numel() * BRICK, progress, max_rows)
        if schedule.should_prune(layout.cell, progress, refining=cell is not None):
            layout.keep_cells_around(self.volume.usage > KEPT_USAGE)
            self.volume.usage.mul_(USAGE_CARRIED)
            schedule.start_looking(progress)
        if cell and layout.cells.any():
            finer = refined(layout, cell)
            while finer.rows > max_rows and finer.cell < layout.cell:
                finer = refined(layout, finer.cell * 1.02 * (finer.rows / max_rows) ** 0.4)
            if finer.cell < layout.cell:
                self.volume = self.volume.resampled(finer)
                schedule.start_looking(progress)
        if due:  # only now, so that a refinement which runs out of memory is still due afterwards
            schedule.note_refinement(progress)

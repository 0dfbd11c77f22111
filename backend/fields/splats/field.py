"""The field of the `splats` preset: 3D Gaussian splatting (Kerbl et al. 2023).

A run begins by training a voxel grid for a short while. Gaussians are seeded on the grid's surfaces, and the grid is
dropped. A run that stops before then shows the grid. Each later step trains on one whole view.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ....datasets.cameras import Array, Camera
from ...config.grid import GridConfig
from ...config.splats import SplatConfig
from ...core.contraction import contains_contracted
from ...core.rays import RenderOutput
from ...core.scene_space import NO_FAR_BOUND, Contraction, Ndc, SceneSpace
from ...core.state import State, numbers_from_state, prefixed, section, state_from_numbers
from ...data.scene_bounds import SceneEstimate
from ...data.training_images import TrainingImages
from ...runtime.devices import Hardware
from ..base import Field, StepResult
from ..grid.field import GridField
from ..memory_plan import MemoryPlan
from .cpu_rasteriser import CpuRasteriser
from .densification import densify, most_visible
from .gpu_rasteriser import GpuRasteriser
from .photometric_loss import SAMPLE_COLOUR, SAMPLE_ERROR, SAMPLE_USED, LossConfig
from .rasteriser import Rasteriser
from .schedule import SplatSchedule
from .screen_space import NEAR_PLANE, splat_camera
from .seeding import MIN_SEEDS, SurfacePoints, sample_surfaces, seed_gaussians, with_pixel_sizes
from .tables import OPACITY, VIEW_COUNT, WEIGHT_SUM, SplatTables
from .training_views import TrainingViews

GRID_BATCHES_PER_STEP = 6  # these take about as long as a step of the Gaussians, so `steps` means the same throughout
PIXELS_PER_GRID_RAY = 16  # the Gaussians train on about this many pixels in the time that the grid takes for a ray
MAX_SAMPLES = 8191  # of a step's pixels, for the training PSNR
SMALLEST_COUNT = 10_000  # `reduce_memory` goes no lower


def create_rasteriser(tables: SplatTables, hardware: Hardware) -> Rasteriser:
    return GpuRasteriser(tables) if hardware.is_gpu else CpuRasteriser(tables)


@dataclass
class SplatField(Field):
    """It has either a `grid`, or else a `rasteriser` with the Gaussians."""

    space: SceneSpace
    hardware: Hardware
    schedule: SplatSchedule
    grid: GridField | None = None
    rasteriser: Rasteriser | None = None
    # The voxels of an unbounded scene that may hold something. Gaussians that drift towards the cameras are pruned.
    occupancy: Tensor | None = None
    max_seeds: float = math.inf

    @classmethod
    def create(cls, grid: GridField, scene: SceneEstimate, config: SplatConfig, max_splats: int | None) -> Self:
        schedule = SplatSchedule(config, max_splats or config.max_count_on(grid.hardware.is_gpu))
        occupancy = scene.occupancy.occupied.clone() if isinstance(scene.space.warp, Contraction) else None
        return cls(grid.space, grid.hardware, schedule, grid, None, occupancy)

    @classmethod
    def restore(
        cls,
        state: State,
        space: SceneSpace,
        grid_config: GridConfig,
        config: SplatConfig,
        max_splats: int | None,
        hardware: Hardware,
        mixed_precision: bool,
    ) -> Self:
        max_count = max_splats or config.max_count_on(hardware.is_gpu)  # the run may have come from another device
        field = cls(space, hardware, SplatSchedule(config, max_count, **numbers_from_state(section("schedule", state))))
        if grid_state := section("grid_field", state):
            field.grid = GridField.restore(grid_state, space, grid_config, hardware, mixed_precision)
            field.grid.load_sampler_state(grid_state)
        else:
            field._adopt(SplatTables.from_state(section("gaussians", state), hardware.device))
        if "occupancy" in state:
            field.occupancy = state["occupancy"].to(hardware.device, copy=True)
        return field

    def state(self, resumable: bool) -> State:
        state = prefixed("schedule", state_from_numbers(self.schedule.numbers()))
        if resumable and self.occupancy is not None:
            state["occupancy"] = self.occupancy
        if self.grid:
            return state | prefixed("grid_field", self.grid.state(resumable))
        return state | prefixed("gaussians", self.tables.state(resumable))

    @property
    def tables(self) -> SplatTables:
        assert self.rasteriser is not None
        return self.rasteriser.tables

    @property
    def renders_whole_images(self) -> bool:
        return self.grid is None

    @property
    def wants_points(self) -> bool:
        return self.grid is not None

    def render(
        self, camera: Camera, crop: Array | None = None, depth_range: tuple[float, float] | None = None
    ) -> RenderOutput:
        if self.grid:
            return self.grid.render(camera, crop, depth_range)
        assert self.rasteriser is not None
        near, far = depth_range or (NEAR_PLANE, NO_FAR_BOUND)
        image = self.rasteriser.render(
            splat_camera(self.space.to_field(camera), max(near, NEAR_PLANE), far, self.space.crop_in_field(crop))
        )
        return RenderOutput(image.colour, image.opacity, image.depth / self.space.scale)

    def render_pixels(self, cameras: list[Camera], views: Tensor, columns: Tensor, rows: Tensor) -> RenderOutput:
        render_pixels = self.grid.render_pixels if self.grid else super().render_pixels
        return render_pixels(cameras, views, columns, rows)

    def start_training(self, images: TrainingImages) -> None:
        self._images = images
        self._views = TrainingViews(images.in_field_coordinates(self.space), self.schedule.config.linear_light)
        if self.grid:
            self.grid.start_training(images)

    def drop_left_out_views(self) -> None:
        self._views.drop_left_out()
        if self.grid:
            self.grid.drop_left_out_views()

    def stage(self, progress: float) -> str:
        return "Finding the surface" if self.grid else "Training"

    def progress_for_checks(self, progress: float) -> float:
        """Bad views must be found while there is a grid, which a long run drops early."""
        return self._grid_progress(self.grid, progress) * self.schedule.config.grid_fraction if self.grid else progress

    def train_step(self, step: int, progress: float, generator: torch.Generator) -> StepResult:
        if self.grid and self._grid_progress(self.grid, progress) >= 1:
            self._seed(self.grid, progress, generator)
        if not self.grid:
            own_progress = self.schedule.own_progress(progress)
            self._densify_if_due(own_progress)
            return self._fit_view(own_progress, np.random.default_rng(generator.initial_seed()))
        grid_progress, first = min(self._grid_progress(self.grid, progress), 1), step * GRID_BATCHES_PER_STEP
        results = [self.grid.train_step(first + n, grid_progress, generator) for n in range(GRID_BATCHES_PER_STEP)]
        return replace(results[-1], num_pixels=sum(result.num_pixels for result in results))

    def reduce_memory(self) -> str | None:
        if self.grid:
            return self.grid.reduce_memory()
        if (count := self.tables.count * 3 // 4) < SMALLEST_COUNT:
            return None
        tables, self.schedule.max_count = self.tables, count
        self.rasteriser = None  # its buffers make room for the smaller copy
        weights = tables.column(tables.moments, WEIGHT_SUM) + tables.column(tables.shapes, OPACITY)
        self._adopt(most_visible(tables, weights, count))
        return f"The Gaussians now keep to {count:,}."

    def keep_within(self, plan: MemoryPlan, max_splats: int | None) -> None:
        """The user's `max_splats` replaces the plan's cap."""
        self.schedule.max_count = max_splats or plan.max_gaussians(int(self.schedule.max_count))
        self.max_seeds = plan.max_seeds()
        if self.grid:
            self.grid.keep_within(plan)

    def is_finite(self) -> bool:
        if self.grid:
            return self.grid.is_finite()
        return bool((self.tables.shapes.sum() + self.tables.colours.sum()).isfinite())

    def checkpoint_bytes(self) -> int:
        return self.grid.checkpoint_bytes() if self.grid else self.tables.count * 500

    def _adopt(self, tables: SplatTables) -> None:
        self.rasteriser = create_rasteriser(tables, self.hardware)

    def _grid_progress(self, grid: GridField, progress: float) -> float:
        config = self.schedule.config
        return max(progress / config.grid_fraction, grid.schedule.rays_trained / config.max_grid_rays)

    def _seed(self, grid: GridField, progress: float, generator: torch.Generator) -> None:
        """Put Gaussians in the grid's place, unless it has found no surface yet."""
        schedule, images = self.schedule, self._images
        total_pixels = PIXELS_PER_GRID_RAY * grid.schedule.rays_trained / max(progress, 1e-6) * (1 - progress)
        affordable = schedule.affordable_per_view(self._views.pixels_per_view, total_pixels)
        count = int(min(max(affordable, MIN_SEEDS), schedule.max_count, self.max_seeds))
        grid.free_step_memory()
        points = sample_surfaces(grid, images, schedule.config.samples_per_seed * count, generator)
        if not len(points.positions):
            return
        if not grid.schedule.has_hull:
            # A small subject may be nearer than four fifths of the surfaces, but the space tells where it can begin.
            limit = 1.0 if isinstance(self.space.warp, Ndc) else grid.config.from_fog.losses.near_camera_range
            near_depth = points.near_depth(images.cameras)
            schedule.near_camera_range = min(schedule.config.near_camera_ratio * near_depth, limit)
            schedule.may_overfit = 1
        if images.points:
            points = SurfacePoints.joined([points, with_pixel_sizes(images.points, self.space, images)])
        self._adopt(seed_gaussians(points, count, schedule.config, generator))
        self.grid, schedule.first_count, schedule.count_per_view = None, self.tables.count, count

    def _densify_if_due(self, progress: float) -> None:
        schedule, tables, num_views = self.schedule, self.tables, len(self._views.in_use)
        if not schedule.densify_is_due(progress, num_views):
            return
        views = tables.column(tables.moments, VIEW_COUNT)
        count = schedule.plan_count(progress, tables.count, float(views.sum()), self._views.pixels_per_view)
        allowed = (views > 0) | (not schedule.has_seen_all(num_views))
        if self.occupancy is not None:
            allowed &= contains_contracted(self.occupancy, tables.positions())
        self._adopt(densify(tables, count, allowed, schedule.config))
        schedule.record_densification(progress)

    def _fit_view(self, progress: float, random: np.random.Generator) -> StepResult:
        assert self.rasteriser is not None
        schedule, config, views, background = self.schedule, self.schedule.config, self._views, self.space.background
        downscale = schedule.downscale(progress, views.pixels_per_view)
        view, downscale = views.view(views.in_turn(int(schedule.steps)), downscale)
        view = replace(view, in_ray_order=bool(random.random() < config.ray_order_fraction))
        if dropout := schedule.dropout(progress, len(views.in_use)):
            view = replace(view, hidden=self.rasteriser.random_fraction(dropout, random))
        # Against a background that keeps changing, only the right opacity gives the right colour.
        noisy = (background + config.background_noise * (random.random(3) - background)).tolist()
        keyed = views.images.key_colour is not None
        loss = LossConfig(config.ssim_weight, config.huber_width, keyed, config.linear_light, *background, *noisy)
        shift_x, shift_y = (4 * random.integers(2, size=2)).tolist()
        samples = self.rasteriser.backward(view, (shift_x, shift_y), loss)
        self.rasteriser.update(view.camera, schedule.update_config(progress, downscale))
        schedule.steps += 1
        samples = samples[:: len(samples) // MAX_SAMPLES + 1]
        colours = samples[:, SAMPLE_COLOUR : SAMPLE_COLOUR + 3]
        return StepResult(samples[:, SAMPLE_ERROR], colours, samples[:, SAMPLE_USED], view.pixels.numel())

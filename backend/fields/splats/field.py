"""The field of the `splats` preset: 3D Gaussian splatting (Kerbl et al. 2023).

A run begins by training a voxel grid for a short while. Gaussians are seeded on the grid's surfaces, and the grid is
dropped. A run that stops before then shows the grid.
"""

from dataclasses import asdict, dataclass
from typing import Self

import torch
from torch import Tensor

from ....datasets.cameras import Array, Camera
from ...config.grid import GridConfig
from ...config.splats import SplatConfig
from ...core.rays import RenderOutput
from ...core.scene_space import NO_FAR_BOUND, SceneSpace
from ...core.state import State, numbers_from_state, prefixed, section, state_from_numbers
from ...data.training_images import TrainingImages
from ...runtime.devices import Hardware
from ..base import Field, StepResult
from ..grid.field import GridField
from .cpu_rasteriser import CpuRasteriser
from .optimiser import SplatOptimiser, SplatSchedule, count_per_view
from .photometric_loss import SAMPLE_COLOUR, SAMPLE_ERROR, SAMPLE_USED
from .rasteriser import Rasteriser
from .screen_space import NEAR_PLANE, splat_camera
from .seeding import MIN_SEEDS, SurfacePoints, sample_surfaces, seed_gaussians, with_pixel_sizes
from .tables import SplatTables
from .training_views import TrainingViews

GRID_BATCHES_PER_STEP = 6  # these take about as long as a step of the Gaussians, so `steps` means the same throughout
PIXELS_PER_GRID_RAY = 16  # the Gaussians train on about this many pixels in the time that the grid takes for a ray
MIN_MAX_COUNT = 10_000  # `reduce_memory` goes no lower


def create_rasteriser(tables: SplatTables, hardware: Hardware) -> Rasteriser:
    return CpuRasteriser(tables)


@dataclass
class SplatField(Field):
    """It has either a `grid`, or else a `rasteriser` with the Gaussians."""

    space: SceneSpace
    hardware: Hardware
    config: SplatConfig
    schedule: SplatSchedule
    grid: GridField | None = None
    rasteriser: Rasteriser | None = None
    seeded_at: float = 0.0  # the run's progress when the Gaussians began

    @classmethod
    def create(cls, grid: GridField, config: SplatConfig, max_splats: int | None) -> Self:
        max_count = max_splats or config.max_count_on(grid.hardware.arch)
        return cls(grid.space, grid.hardware, config, SplatSchedule(max_count, first_count=0, count_per_view=0), grid)

    @classmethod
    def restore(
        cls,
        state: State,
        space: SceneSpace,
        grid_config: GridConfig,
        config: SplatConfig,
        hardware: Hardware,
        mixed_precision: bool,
    ) -> Self:
        field = cls(space, hardware, config, SplatSchedule(**numbers_from_state(section("schedule", state))))
        if grid_state := section("grid_field", state):
            field.grid = GridField.restore(grid_state, space, grid_config, hardware, mixed_precision)
            field.grid.load_sampler_state(grid_state)
        else:
            tables = SplatTables.from_state(section("gaussians", state), hardware.device)
            field.rasteriser, field.seeded_at = create_rasteriser(tables, hardware), float(state["seeded_at"])
        return field

    def state(self, resumable: bool) -> State:
        state = prefixed("schedule", state_from_numbers(asdict(self.schedule)))
        if self.grid:
            return state | prefixed("grid_field", self.grid.state(resumable))
        gaussians = prefixed("gaussians", self._tables.state(resumable))
        return state | gaussians | state_from_numbers({"seeded_at": self.seeded_at})

    @property
    def renders_whole_images(self) -> bool:
        return self.grid is None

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
        self._images, self._views = (
            images,
            TrainingViews(images.in_field_coordinates(self.space), self.config.linear_light),
        )
        if self.grid:
            self.grid.start_training(images)

    def drop_left_out_views(self) -> None:
        self._views.drop_left_out()
        if self.grid:
            self.grid.drop_left_out_views()

    def stage(self, progress: float) -> str:
        return "Finding the surface" if self.grid else "Training"

    def train_step(self, step: int, progress: float, generator: torch.Generator) -> StepResult:
        if self.grid and self._grid_progress(progress) >= 1:
            self._seed(progress, generator)
        if self.grid:
            grid_progress, first = min(self._grid_progress(progress), 1), step * GRID_BATCHES_PER_STEP
            results = [self.grid.train_step(first + n, grid_progress, generator) for n in range(GRID_BATCHES_PER_STEP)]
            last = results[-1]
            return StepResult(last.errors, last.true_colours, last.weights, sum(len(each.errors) for each in results))
        assert self.rasteriser is not None
        self.seeded_at = min(self.seeded_at, progress)  # progress falls if the run is resumed with a larger budget
        optimiser = SplatOptimiser(self.rasteriser, self._views, self.space.background, self.config, self.schedule)
        try:
            samples, pixels = optimiser.step(
                (progress - self.seeded_at) / (1 - self.seeded_at), generator.initial_seed()
            )
        finally:
            self.rasteriser = optimiser.rasteriser
        colours = samples[:, SAMPLE_COLOUR : SAMPLE_COLOUR + 3]
        return StepResult(samples[:, SAMPLE_ERROR], colours, samples[:, SAMPLE_USED], pixels)

    def reduce_memory(self) -> str | None:
        if self.grid:
            return self.grid.reduce_memory()
        if self.schedule.max_count <= MIN_MAX_COUNT:
            return None
        self.schedule.max_count = min(self.schedule.max_count * 3 // 4, self._tables.count)
        return f"The Gaussians now keep to {int(self.schedule.max_count):,}."

    def is_finite(self) -> bool:
        if self.grid:
            return self.grid.is_finite()
        return bool((self._tables.shapes.sum() + self._tables.colours.sum()).isfinite())

    def checkpoint_bytes(self) -> int:
        return self.grid.checkpoint_bytes() if self.grid else self._tables.count * 500

    @property
    def _tables(self) -> SplatTables:
        assert self.rasteriser is not None
        return self.rasteriser.tables

    def _grid_progress(self, progress: float) -> float:
        assert self.grid is not None
        return max(progress / self.config.grid_fraction, self.grid.schedule.rays_trained / self.config.max_grid_rays)

    def _seed(self, progress: float, generator: torch.Generator) -> None:
        """Put Gaussians in the grid's place, unless it has found no surface yet."""
        assert self.grid is not None
        total_pixels = PIXELS_PER_GRID_RAY * self.grid.schedule.rays_trained / max(progress, 1e-6) * (1 - progress)
        wanted = self.config.seed_fraction * count_per_view(self.config, self._views.pixels_per_view, total_pixels)
        count = int(min(max(wanted, MIN_SEEDS), self.schedule.max_count))
        points = sample_surfaces(self.grid, self._images, int(self.config.samples_per_seed * count), generator)
        if self._images.points:
            points = SurfacePoints.joined([points, with_pixel_sizes(self._images.points, self.space, self._images)])
        if len(points.positions):
            self.rasteriser = create_rasteriser(seed_gaussians(points, count, self.config, generator), self.hardware)
            self.grid, self.seeded_at = None, progress
            self.schedule.first_count, self.schedule.count_per_view = self._tables.count, count

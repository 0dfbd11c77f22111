"""The field of the `fast` preset: a sparse voxel grid with deferred shading.

Each vertex holds a log density and 15 features, which are interpolated trilinearly, as in Plenoxels and DVGO. A ray
composites the features by volume rendering, and a small MLP then shades it once, as in SNeRG and MERF. Training goes
from coarse to fine: it prunes the voxels that rays do not use, and upsamples the rest.

This file holds the field's life cycle. An engine (`engine.py`) does the rendering and the gradient steps.
"""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Self

import torch
from torch import Tensor

from ....datasets.cameras import Array
from ...config.grid import DeviceSizes, GridConfig
from ...core.rays import Rays, RenderOutput
from ...core.scene_space import Contraction, SceneSpace
from ...core.state import State, numbers_from_state, prefixed, section, state_from_numbers
from ...core.voxel_mask import mean_side
from ...data.pixel_samplers import Batch, ErrorSampler, PixelSampler
from ...data.scene_bounds import SceneEstimate
from ...data.training_images import TrainingImages
from ...runtime.devices import Hardware
from ..memory_plan import SMALLEST_BATCH, MemoryPlan
from ..ray_field import RayField
from .bitsets import BLOCK_SIZE
from .colour_mlp import create_mlp, mlp_state, restore_mlp
from .compression import decode_grid, encode_grid, encode_optimiser_state
from .cpu_engine import CpuEngine
from .engine import Engine, RmsProp, StepConfig
from .gpu_engine import GpuEngine, GridGradients
from .marching import MarchConfig
from .occupancy import OccupancyGrid
from .schedule import Schedule
from .simd import SPARE_LANE
from .torch_engine import TorchEngine
from .voxel_grid import VoxelGrid, upsampled


class GridField(RayField):
    def __init__(
        self,
        space: SceneSpace,
        hardware: Hardware,
        mixed_precision: bool,
        grid: VoxelGrid,
        colour_mlp: Tensor,
        schedule: Schedule,
        march: MarchConfig,
    ) -> None:
        """`march` is how the last training step marched. Rendering must do the same to give the same colours."""
        super().__init__(space, hardware)
        self.grid, self.colour_mlp, self.schedule, self.march = grid, colour_mlp, schedule, march
        self.config, self.sizes = schedule.config, _sizes(schedule.config, hardware)
        self.engine = _create_engine(colour_mlp, self.config, hardware, mixed_precision)
        self._encoded_grid: State = {}  # a checkpoint's two files share this, and the next step clears it
        self._error_average = colour_mlp.new_zeros(2)  # moving averages of the weighted errors and of their weights
        self._refining_to = 0  # the vertices of a refinement that has begun, and has not been adopted
        self._may_refine = True

    @classmethod
    def create(
        cls,
        scene: SceneEstimate,
        config: GridConfig,
        hardware: Hardware,
        mixed_precision: bool,
        generator: torch.Generator,
    ) -> Self:
        """Start with thin fog in coarse voxels, wherever the scene may have anything."""
        mask = scene.occupancy
        voxel_size = mean_side(mask.low, mask.high) / config.initial_resolution
        # The first grid is at least twice as coarse as the finest.
        voxel_size = max(voxel_size, 2 * config.min_voxel_pixels * scene.pixel_size, mask.voxel_size)
        contracted = isinstance(scene.space.warp, Contraction)
        grid = VoxelGrid.empty(OccupancyGrid.from_mask(mask.coarsened(voxel_size), contracted))
        fog = config.prior_for(scene.has_hull).initial_optical_depth
        grid.log_density[grid.occupancy.active_vertices()] = math.log(fog / voxel_size)
        if scene.solidity:
            _solidify(grid, scene.solidity, config.solid_optical_depth)
        grid.features.normal_(0, config.initial_feature_std, generator=generator)[:, SPARE_LANE] = 0
        colour_mlp = create_mlp(_sizes(config, hardware).mlp_width, generator)
        schedule = Schedule(config, scene.pixel_size, scene.silhouette_area, scene.has_hull, scene.subject_pixels)
        march = MarchConfig(config.step_size, config.min_weight, config.min_transmittance)
        return cls(scene.space, hardware, mixed_precision, grid, colour_mlp, schedule, march)

    @classmethod
    def restore(
        cls, state: State, space: SceneSpace, config: GridConfig, hardware: Hardware, mixed_precision: bool
    ) -> Self:
        grid = decode_grid(section("grid", state), isinstance(space.warp, Contraction), hardware.device)
        schedule = Schedule(config, **numbers_from_state(section("schedule", state)))
        march = MarchConfig(**numbers_from_state(section("march", state)))
        if "grid.density_moments" not in state:
            # This field will only render, so voxels whose samples could never reach min_weight can be pruned.
            min_density = march.min_weight / (march.step_size * grid.occupancy.voxel_size)
            grid.occupancy.prune(grid.log_density > math.log(max(min_density, 1e-30)))
        colour_mlp = restore_mlp(section("colour_mlp", state), hardware.device)
        field = cls(space, hardware, mixed_precision, grid, colour_mlp, schedule, march)
        if stored := section("moments", state):
            for name, tensor in field._moments().items():
                tensor.copy_(stored[name])
        return field

    def model_state(self, resumable: bool) -> State:
        self._encoded_grid = self._encoded_grid or encode_grid(self.grid)
        return (
            prefixed("grid", self._encoded_grid | (encode_optimiser_state(self.grid) if resumable else {}))
            | prefixed("colour_mlp", mlp_state(self.colour_mlp))
            | prefixed("schedule", state_from_numbers(self.schedule.numbers()))
            | prefixed("march", state_from_numbers(asdict(self.march)))
            | prefixed("moments", self._moments() if resumable else {})
        )

    def render_rays(self, rays: Rays) -> RenderOutput:
        return self.engine.render(self.grid, rays, self.march)

    def density(self, points: Tensor) -> Tensor:
        return self.grid.density(points)

    def create_sampler(self, images: TrainingImages, state: State) -> PixelSampler:
        return ErrorSampler(images, self.space, coherent=True, state=state)

    def batch_size(self, progress: float) -> int:
        wanted = self.grid.occupancy.num_vertices // self.config.vertices_per_ray
        floor_power_of_two = 1 << wanted.bit_length() >> 1
        return min(max(floor_power_of_two, self.sizes.min_batch_size), self.sizes.max_batch_size)

    def fit_batch(self, batch: Batch, progress: float, generator: torch.Generator) -> Tensor:
        self._encoded_grid = {}
        self._prune_and_refine(progress)
        count, device, step = len(batch), self.hardware.device, self._step_config(progress, batch.has_alpha)
        if noise := self.config.viewdir_noise * (1 - self.schedule.lr_scale):
            batch.rays.viewdirs.add_(torch.randn(count, 3, device=device, generator=generator), alpha=noise)
        self.march = step.march
        self.schedule.rays_trained += count
        self.schedule.steps_since_prune += 1
        errors = self.engine.train_step(self.grid, batch, torch.rand(count, device=device, generator=generator), step)
        weights = batch.inverse_sampling_prob
        self._error_average.lerp_(torch.stack([errors @ weights, weights.sum()]), 1 - self.config.error_momentum)
        return errors

    def useful_budget_spent(self) -> float:
        # Photos disagree with each other, and a longer run fits that disagreement. Neither lower learning rates nor
        # more smoothing prevented it, so a run with no hull ends early. The limit is known only for the CPU's engine.
        if self.schedule.has_hull or self.engine.batched_updates:
            return 0.0
        return self.schedule.rays_trained / self.schedule.useful_rays

    def reduce_memory(self) -> str | None:
        sizes, present = self.sizes, self.grid.occupancy.num_vertices
        if self._refining_to:  # only the finer grid did not fit, so the batch can stay
            vertices, self._refining_to = max(self._refining_to * 3 // 4, present), 0
            self.sizes, self._may_refine = sizes.at_most(sizes.max_batch_size, vertices), vertices > present
            return f"The grid now keeps to {vertices:,} vertices."
        if sizes.max_batch_size <= SMALLEST_BATCH:
            return None
        rays, vertices = sizes.max_batch_size // 2, max(sizes.max_vertices // 2, present)
        self.sizes = sizes.at_most(rays, vertices)
        return f"The grid now keeps to {vertices:,} vertices and {rays:,} rays a step."

    def keep_within(self, plan: MemoryPlan) -> None:
        self.sizes = plan.grid_sizes(self.sizes, self.config.max_samples, self.grid.occupancy.num_vertices)

    def free_step_memory(self) -> None:
        """Free what only training steps need. A further step would allocate it again."""
        if isinstance(self.engine, GpuEngine):
            self.engine.gradients = None
            self.engine.optimiser.graph_runner.reset()

    def is_finite(self) -> bool:
        return self.grid.is_finite() and bool(self.colour_mlp.isfinite().all())

    def checkpoint_bytes(self) -> int:
        return self.grid.occupancy.num_vertices * 30  # about what the codec and Zstandard handle for each vertex

    def _moments(self) -> State:
        """Return the running averages that training keeps besides the grid's own. They are the live tensors."""
        return self.engine.adam.state() | {"error_average": self._error_average}

    def _step_config(self, progress: float, has_alpha: bool) -> StepConfig:
        config, schedule, batched = self.config, self.schedule, self.engine.batched_updates
        warmup = config.initial_min_weight_scale ** max(1 - progress / config.min_weight_warmup, 0)
        min_weight = warmup * (config.batched_min_weight if batched else config.min_weight)
        min_transmittance = max(config.min_transmittance, config.transmittance_over_min_weight * min_weight)
        losses = config.prior_for(bool(schedule.has_hull)).losses
        if isinstance(self.space.warp, Contraction):
            losses = replace(losses, distortion=losses.distortion * min(progress / config.distortion_warmup, 1))
        vertex_scale = schedule.lr_scale * schedule.lr_decay(progress) * (config.batched_lr_scale if batched else 1)
        density_lr, feature_lr = config.density_lr * vertex_scale, config.feature_lr * vertex_scale
        return StepConfig(
            MarchConfig(config.step_size, min_weight, min_transmittance),
            config.max_samples,
            losses if has_alpha else replace(losses, alpha=0.0),
            RmsProp(density_lr, feature_lr, config.rmsprop_decay, config.density_epsilon, config.feature_epsilon),
            mlp_lr=schedule.lr_scale * config.mlp_lr * config.mlp_final_lr_scale ** (progress**2),
        )

    def _prune_and_refine(self, progress: float) -> None:
        occupancy, schedule = self.grid.occupancy, self.schedule
        schedule.rewind_to(progress)
        new_size = None
        if refinement_is_due := schedule.refinement_is_due(progress):
            error = float(self._error_average[0] / self._error_average[1].clamp_min(1e-9))
            schedule.record_error(occupancy.voxel_size, error)
            box_voxels = occupancy.voxel_bits.numel() * BLOCK_SIZE
            new_size = schedule.plan_refinement(occupancy.voxel_size, box_voxels, progress, self.sizes.max_vertices)
        if schedule.prune_is_due(occupancy.voxel_size, progress, refining=new_size is not None):
            occupancy.prune(self.grid.accumulated_weight > self.config.prune_threshold)
            self.grid.accumulated_weight.mul_(self.config.accumulated_weight_retention)
            schedule.restart_prune_interval(progress)
        if new_size and self._may_refine and occupancy.voxel_bits.any():
            self._refining_to = self.sizes.max_vertices
            if finer := self._upsample_within_limit(new_size):
                self._refining_to = finer.num_vertices
                self._refine(finer)
                schedule.restart_prune_interval(progress)
            self._refining_to = 0
        if refinement_is_due:  # this comes last, so that a refinement which runs out of memory is still due afterwards
            schedule.record_refinement(progress)

    def _refine(self, finer: OccupancyGrid) -> None:
        """Adopt the finer grid only once its gradients fit too. If memory runs out, the present one can still train."""
        if isinstance(self.engine, GpuEngine):
            self.engine.gradients = None  # these are all zero between steps
        grid = self.grid.resampled(finer)
        if isinstance(self.engine, GpuEngine):
            self.engine.gradients = GridGradients.zeros_like(grid)
        self.grid = grid

    def _upsample_within_limit(self, voxel_size: float) -> OccupancyGrid | None:
        """Upsample to `voxel_size`, or as nearly as `max_vertices` allows. Returns None if that is no finer."""
        occupancy, limit = self.grid.occupancy, self.sizes.max_vertices
        finer = upsampled(occupancy, voxel_size)
        while finer.num_vertices > limit and finer.voxel_size < occupancy.voxel_size:
            # Vertices go with about voxel_size ** -2.5, hence 0.4. The 2% margin makes the loop end sooner.
            finer = upsampled(occupancy, finer.voxel_size * 1.02 * (finer.num_vertices / limit) ** 0.4)
        return finer if finer.voxel_size < occupancy.voxel_size else None


def _sizes(config: GridConfig, hardware: Hardware) -> DeviceSizes:
    return config.cuda if hardware.is_gpu else config.cpu


def _create_engine(colour_mlp: Tensor, config: GridConfig, hardware: Hardware, mixed_precision: bool) -> Engine:
    if config.engine == "torch":
        return TorchEngine(colour_mlp, config)
    return GpuEngine(colour_mlp, config, mixed_precision) if hardware.is_gpu else CpuEngine(colour_mlp, config)


def _solidify(grid: VoxelGrid, solidity: Callable[[Array], Array], solid_optical_depth: float) -> None:
    """Blend each vertex's log density towards that of a solid, by its `solidity` from 0 to 1."""
    occupancy, log_density = grid.occupancy, grid.log_density
    vertices = occupancy.active_vertices()
    blend = log_density.new_tensor(solidity(occupancy.vertex_positions(vertices).cpu().double().numpy()))
    log_density[vertices] += blend * (math.log(solid_optical_depth / occupancy.voxel_size) - log_density[vertices])

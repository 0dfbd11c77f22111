"""Training Gaussians on images: the schedules, the number of Gaussians, and one step from a view to the update."""

import math
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from ...config.splats import SplatConfig
from ...core.scene_space import Vector
from .densification import densify
from .photometric_loss import LossConfig
from .rasteriser import Rasteriser
from .tables import VIEW_COUNT, for_kernel
from .training_views import TrainingViews
from .update import UpdateConfig, update_kernel


@dataclass
class SplatSchedule:
    """How far the Gaussians' training has come. A run stores each of these by its name."""

    max_count: float
    first_count: float
    count_per_view: float  # how many Gaussians a view is expected to show in the end
    steps: float = 0
    steps_at_densify: float = 0
    progress_at_densify: float = 0


def count_per_view(config: SplatConfig, pixels_per_view: float, total_pixels: float) -> float:
    """Return how many Gaussians a view should show, after training on `total_pixels` of the subject in all."""
    return min(config.count_factor * math.sqrt(total_pixels), config.max_count_per_pixel * pixels_per_view)


class SplatOptimiser:
    def __init__(
        self,
        rasteriser: Rasteriser,
        views: TrainingViews,
        background: Vector,
        config: SplatConfig,
        schedule: SplatSchedule,
    ) -> None:
        self.rasteriser, self.views, self.background = rasteriser, views, background
        self.config, self.schedule = config, schedule

    def step(self, progress: float, seed: int) -> tuple[Tensor, int]:
        """Train on the next view. Returns the samples of `Rasteriser.backward`, and the view's number of pixels."""
        self._densify_if_due(progress)
        config, random = self.config, np.random.default_rng(seed)
        view, downscale = self.views.view(self.views.in_turn(int(self.schedule.steps)), self._downscale(progress))
        # Against a background that keeps changing, only the right opacity gives the right colour.
        background = np.array(self.background)
        noisy = background + config.background_noise * (random.random(3) - background)
        keyed = self.views.images.key_colour is not None
        loss = LossConfig(
            config.ssim_weight, config.huber_width, keyed, self.views.linear_light, *self.background, *noisy.tolist()
        )
        shift_x, shift_y = (4 * random.integers(2, size=2)).tolist()
        rasteriser, tables, is_gpu = self.rasteriser, self.rasteriser.tables, self.rasteriser.is_gpu
        view = replace(view, in_ray_order=bool(random.random() < config.ray_order_fraction))
        samples = rasteriser.backward(view, (shift_x, shift_y), loss)
        arrays = tables.shapes, tables.colours, tables.moments, rasteriser.splats, rasteriser.splat_grads
        update_kernel(is_gpu)(
            is_gpu,
            *(for_kernel(table, is_gpu) for table in arrays),
            rasteriser.has_grads,
            view.camera.to(samples.device, non_blocking=True),
            self._update_config(progress, downscale),
        )
        rasteriser.has_grads.zero_()
        self.schedule.steps += 1
        return samples, view.pixels.numel()

    def _downscale(self, progress: float) -> int:
        """Images are reduced early in training, and also while they have far more pixels than there are Gaussians."""
        surplus = self.views.pixels_per_view / (self.config.pixels_per_gaussian * self.schedule.count_per_view)
        factor = min(factor for start, factor in self.config.downscales if start <= progress)
        return max(round(factor * math.sqrt(max(surplus, 1))), 1)

    def _densify_if_due(self, progress: float) -> None:
        config, schedule, tables, num_views = self.config, self.schedule, self.rasteriser.tables, len(self.views.in_use)
        if progress < schedule.progress_at_densify:  # the run was resumed with a larger budget
            schedule.progress_at_densify = progress * schedule.steps_at_densify / schedule.steps
        steps, gained = schedule.steps - schedule.steps_at_densify, progress - schedule.progress_at_densify
        has_seen_all = steps >= num_views and schedule.steps % num_views == 0
        is_due = gained >= config.max_densify_interval or (has_seen_all and gained >= config.min_densify_interval)
        if not is_due or steps < config.min_densify_steps or progress > config.densify_end:
            return
        total_steps = schedule.steps + steps / gained * (1 - progress)
        pixels = self.views.pixels_per_view
        shown = float(tables.column(tables.moments, VIEW_COUNT).sum()) / steps
        seen_fraction = max(shown, 1) / tables.count
        final = min(
            config.count or count_per_view(config, pixels, total_steps * pixels) / seen_fraction, schedule.max_count
        )
        count = min(
            schedule.first_count + (final - schedule.first_count) * min(progress / config.growth_end, 1),
            schedule.max_count,
        )
        count = max(count, min(tables.count, schedule.max_count))  # only the cap lowers the number
        self.rasteriser = type(self.rasteriser)(densify(tables, int(count), has_seen_all, config))
        schedule.steps_at_densify, schedule.progress_at_densify = schedule.steps, progress
        schedule.count_per_view = max(final, count) * seen_fraction

    def _update_config(self, progress: float, downscale: int) -> UpdateConfig:
        config = self.config
        late = max(progress - config.decay_start, 0) / (1 - config.decay_start)
        decay = config.final_lr_scale**late
        return UpdateConfig(
            position_lr=config.position_lr * config.final_position_lr_scale**progress,
            near_camera_weight=config.near_camera_weight,
 near_camera_range=config.near_camera_range,
 max_scale=config.max_scale,
            position_damping=config.position_damping,
            scale_lr=config.scale_lr * decay,
            rotation_lr=config.rotation_lr * decay,
            opacity_lr=config.opacity_lr * decay,
            colour_lr=config.colour_lr * decay,
            harmonics_lr=config.harmonics_lr * decay * (progress >= config.harmonics_start),
            harmonics_decay=config.harmonics_decay * decay,
            opacity_decay=config.opacity_decay * (1 - late),
            scale_decay=config.scale_decay * (1 - late),
            beta1=config.beta1,
            beta2=config.beta2,
            epsilon=config.epsilon,
            min_scale=config.min_scale,
            max_elongation=config.max_elongation,
            pixel_scale=1 / downscale,
        )

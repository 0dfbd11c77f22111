"""The Gaussians' schedules: when they are densified, how many they become, the images' size and the learning rates.

A run's length may be given in seconds, so the number of its steps is predicted from the pace so far.
"""

import math
from dataclasses import dataclass

from ...config.splats import SplatConfig
from .update import UpdateConfig


@dataclass
class SplatSchedule:
    """Every field but `config` and `max_count` is stored in the run, by its name."""

    config: SplatConfig
    max_count: float
    first_count: float = 0
    count_per_view: float = 0  # how many Gaussians a view is expected to show in the end
    may_overfit: float = 0  # 0 or 1
    near_camera_range: float = 0  # the camera z at which that loss has fallen to zero
    downscale_factor: float = 1e9  # the least of `downscales` so far. A run that is given more time never goes back
    started_at: float = 0  # the run's progress when the Gaussians began
    steps: float = 0
    steps_at_densify: float = 0
    progress_at_densify: float = 0

    def numbers(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if name not in ("config", "max_count")}

    def own_progress(self, run_progress: float) -> float:
        """Return the Gaussians' progress. It falls if the run is resumed with a larger budget."""
        # Seeding and the first step, which may compile the kernels, do not advance it.
        self.started_at = run_progress if self.steps <= 1 else min(self.started_at, run_progress)
        progress = (run_progress - self.started_at) / (1 - self.started_at)
        if progress < self.progress_at_densify:
            self.progress_at_densify = progress * self.steps_at_densify / self.steps
        return progress

    def affordable_per_view(self, pixels_per_view: float, total_pixels: float) -> float:
        """Return how many Gaussians a view should show, after training on `total_pixels` of the subject in all."""
        config = self.config
        return min(config.count_factor * math.sqrt(total_pixels), config.max_count_per_pixel * pixels_per_view)

    def downscale(self, progress: float, pixels_per_view: float) -> int:
        surplus = pixels_per_view / (self.config.pixels_per_gaussian * self.count_per_view)
        self.downscale_factor = min(
            self.downscale_factor, *(f for start, f in self.config.downscales if start <= progress)
        )
        return max(round(self.downscale_factor * math.sqrt(max(surplus, 1))), 1)

    def has_seen_all(self, num_views: int) -> bool:
        """Whether a whole epoch has just ended, all of which came after the last densification."""
        return self.steps - self.steps_at_densify >= num_views and self.steps % num_views == 0

    def densify_is_due(self, progress: float, num_views: int) -> bool:
        config = self.config
        interval = config.min_densify_interval if self.has_seen_all(num_views) else config.max_densify_interval
        has_evidence = self.steps - self.steps_at_densify >= config.min_densify_steps
        return has_evidence and self.progress_at_densify + interval <= progress <= config.densify_end

    def plan_count(self, progress: float, count: int, sightings: float, pixels_per_view: float) -> int:
        """Return the number of Gaussians to densify to, and update `count_per_view`.

        `sightings` is the sum, over the steps since the last densification, of the Gaussians that each showed.
        """
        steps = self.steps - self.steps_at_densify
        total_steps = self.steps + steps / (progress - self.progress_at_densify) * (1 - progress)
        shown_fraction = max(sightings / steps, 1) / count
        affordable = self.affordable_per_view(pixels_per_view, total_steps * pixels_per_view) / shown_fraction
        final = max(min(affordable, self.max_count), count)
        self.count_per_view = final * shown_fraction
        growing = self.first_count + (final - self.first_count) * min(progress / self.config.growth_end, 1)
        return int(max(growing, count))

    def record_densification(self, progress: float) -> None:
        self.steps_at_densify, self.progress_at_densify = self.steps, progress

    def dropout(self, progress: float, num_views: int) -> float:
        config, (first, last) = self.config, self.config.dropout_epochs
        ramp = min(max((self.steps / num_views - first) / (last - first), 0), 1)
        return self.may_overfit * config.dropout * ramp * (progress < config.dropout_end)

    def update_config(self, progress: float, downscale: int) -> UpdateConfig:
        config = self.config
        decay = min(max(1 - progress, 0) / (1 - config.decay_start), 1)
        return UpdateConfig(
            position_lr=config.position_lr * decay * config.final_position_lr_scale**progress,
            position_damping=config.position_damping,
            scale_lr=config.scale_lr * decay,
            rotation_lr=config.rotation_lr * decay,
            opacity_lr=config.opacity_lr * decay,
            colour_lr=config.colour_lr * decay,
            harmonics_lr=config.harmonics_lr * decay * (progress >= config.harmonics_start),
            opacity_decay=config.opacity_decay * decay,
            near_camera_weight=config.near_camera_weight,
            near_camera_range=self.near_camera_range,
            beta1=config.beta1,
            beta2=config.beta2,
            epsilon=config.epsilon,
            min_scale=config.min_scale,
            max_elongation=config.max_elongation,
            pixel_scale=1 / downscale,
        )

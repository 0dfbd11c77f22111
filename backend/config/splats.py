"""The hyperparameters of Gaussian splats. Standard library only. `progress` is the fraction of their training done."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class SplatConfig:
    grid_fraction: float = 0.12
    max_grid_rays: float = 15e6
    count: int = 0
    count_factor: float = 4.0
    max_count_per_pixel: float = 2.0
    max_count_cpu: int = 1_200_000
    max_count_cuda: int = 4_000_000
    seed_fraction: float = 1.0
    seed_scale: float = 0.3
    seed_opacity: float = 0.5
    samples_per_seed: float = 8

    growth_end: float = 0.55
    densify_end: float = 0.7
    min_densify_steps: int = 50
    min_densify_interval: float = 0.02
    max_densify_interval: float = 0.15
    min_opacity: float = 0.03
    min_weight: float = 0.15
    recycle: float = 0.05
    view_power: float = 0.6
    split_offset: float = 0.8
    split_scale: float = 0.52
    split_other: float = 0.85
    split_opacity: float = 0.9

    pixels_per_gaussian: float = 2.0
    downscales: tuple[tuple[float, float], ...] = ((0.0, 2.0), (0.3, 1.0), (0.85, 0.6))

    linear_light: bool = False
    ray_order_fraction: float = 0.0
    ssim_weight: float = 0.1
    huber_width: float = 0.025
    background_noise: float = 0.25

    position_lr: float = 0.5
    final_position_lr_scale: float = 0.05
    near_camera_weight: float = 0.0
    near_camera_range: float = 2.2
    max_scale: float = 1e6
    position_damping: float = 0.01
    scale_lr: float = 0.06
    rotation_lr: float = 0.05
    opacity_lr: float = 0.3
    colour_lr: float = 0.006
    harmonics_lr: float = 0.006
    harmonics_start: float = 0.1
    harmonics_decay: float = 0.0
    opacity_decay: float = 5e-4
    scale_decay: float = 0.0
    decay_start: float = 0.6
    final_lr_scale: float = 0.1
    beta1: float = 0.7
    beta2: float = 0.99
    epsilon: float = 1e-6
    min_scale: float = 0.1
    max_elongation: float = 12.0

    def max_count_on(self, arch: str) -> int:
        return self.max_count_cuda if arch == "cuda" else self.max_count_cpu


# These are for exports, which fit Gaussians to a field's renders: from new, or from a run's own.
FITTING = SplatConfig()
REFITTING = SplatConfig(
    downscales=((0.0, 0.0),),
    harmonics_start=0.0,
    densify_end=0.0,
    position_lr=0.1,
    scale_lr=0.01,
    rotation_lr=0.005,
    opacity_lr=0.03,
    colour_lr=0.003,
    harmonics_lr=0.002,
    opacity_decay=0.0,
    decay_start=0.2,
)
FOR_BLENDER: dict[str, Any] = {"linear_light": True, "ray_order_fraction": 0.75}

"""The hyperparameters of Gaussian splats. Standard library only.

`progress` is the fraction of the Gaussians' own training that is done. A Gaussian's pixel size is the least width of a
pixel at it, among the training views that show it.
"""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class SplatConfig:
    # The grid that finds the surfaces trains for this fraction of the run, or for this many rays if that is sooner.
    grid_fraction: float = 0.12
    max_grid_rays: float = 15e6

    # A view ends up showing count_factor × √(the subject's pixels trained on) Gaussians. So a longer run gets both more
    # Gaussians and more steps for each.
    count_factor: float = 4.0
    max_count_per_pixel: float = 2.0
    # These two are upper limits, which `fields/memory_plan.py` lowers to fit.
    max_count_cpu: int = 1_200_000  # these train within 3 GB
    max_count_cuda: int = 4_000_000

    # Seeding
    samples_per_seed: int = 8  # rays that are cast to find the surfaces
    seed_scale: float = 0.3  # of the distance between seeds
    seed_opacity: float = 0.5

    # Densification comes after an epoch, or within one if there are many views. The number of Gaussians grows until
    # `growth_end`, and until `densify_end` the least useful are replaced.
    growth_end: float = 0.6
    densify_end: float = 0.75
    min_densify_steps: int = 50
    min_densify_interval: float = 0.02  # in progress
    max_densify_interval: float = 0.07
    min_opacity: float = 0.03
    min_weight: float = 0.15  # a Gaussian's mean blending weight in the views that show it, in pixels
    # A long run has time to try its Gaussians in more places. So the replaced fraction grows by `replacement_rate` for
    # each step that the average Gaussian has taken since the last densification.
    replacement_rate: float = 1.1e-3
    max_replaced_fraction: float = 0.15
    view_exponent: float = 0.75  # a score is divided by this power of the number of views, so far parts get their share
    # A half of a split Gaussian: its offset and its scale along the longest axis, its other scales, and its opacity.
    split_offset: float = 0.8
    split_long_scale: float = 0.52
    split_other_scales: float = 0.85
    split_opacity: float = 0.9

    # Images are reduced until they have about this many pixels for each Gaussian that they show. From each progress in
    # `downscales`, that reduction is multiplied by the factor beside it.
    pixels_per_gaussian: float = 2.0
    downscales: tuple[tuple[float, float], ...] = ((0.0, 2.0), (0.3, 1.0), (0.85, 0.6))

    # Losses
    ssim_weight: float = 0.1
    huber_width: float = 0.025
    background_noise: float = 0.25  # how far each step's background is moved towards a random colour
    # A floater in front of one camera can explain that photo's exposure. So blending weight is penalised nearer than
    # `near_camera_ratio` times the depth of the nearest fifth of the surfaces, unless a visual hull rules floaters out.
    near_camera_weight: float = 0.3
    near_camera_ratio: float = 0.85
    opacity_decay: float = 5e-3  # of the logit, in each step

    # Adam. All rates fall linearly to zero from `decay_start`, which averages out the last views' noise. The position's
    # also falls exponentially throughout.
    position_lr: float = 0.5  # in pixel sizes
    final_position_lr_scale: float = 0.05
    position_damping: float = 0.01  # a step along the line of sight is at most 1 / √this times one across it
    scale_lr: float = 0.06
    rotation_lr: float = 0.05
    opacity_lr: float = 0.3
    colour_lr: float = 0.006
    harmonics_lr: float = 0.006
    harmonics_start: float = 0.1
    decay_start: float = 0.15
    beta1: float = 0.7
    beta2: float = 0.99
    epsilon: float = 1e-6

    # These keep the Gaussians sound when a viewer zooms in.
    min_scale: float = 0.1  # in pixel sizes
    max_elongation: float = 12.0  # the longest axis over the middle one

    # Photos disagree in their details, and many epochs would fit that disagreement. So in a scene with no visual hull,
    # each step hides a random fraction of the Gaussians, and none can rely on its neighbours to hide its errors. That
    # fraction rises to `dropout` between the two `dropout_epochs`.
    dropout: float = 0.25
    dropout_epochs: tuple[float, float] = (15, 70)
    dropout_end: float = 0.93  # the last steps fit the whole set, as it will be rendered

    # How the Gaussians will be shown
    linear_light: bool = False
    ray_order_fraction: float = 0.0  # of the steps, which blend in each pixel's own order and not in that of centres

    def max_count_on(self, is_gpu: bool) -> int:
        return self.max_count_cuda if is_gpu else self.max_count_cpu


# Exports fit Gaussians to a field's renders. They start from new, or gently from the run's own.
FITTING = SplatConfig(near_camera_weight=0.0)
REFITTING = SplatConfig(
    densify_end=0.0,
    downscales=((0.0, 0.0),),
    near_camera_weight=0.0,
    opacity_decay=0.0,
    position_lr=0.1,
    scale_lr=0.01,
    rotation_lr=0.005,
    opacity_lr=0.03,
    colour_lr=0.003,
    harmonics_lr=0.002,
    harmonics_start=0.0,
)
# Cycles blends in each ray's order, and EEVEE in that of the centres, so the Gaussians learn to suit both.
FOR_BLENDER: dict[str, Any] = {"linear_light": True, "ray_order_fraction": 0.75}

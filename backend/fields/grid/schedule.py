"""The coarse-to-fine schedule: when the grid is pruned and upsampled, how fine it becomes, and its learning rates.

A run's length may be given in seconds, so the number of rays that it will train on is not known in advance. Each
refinement (a step of upsampling) predicts that number from the pace so far, and aims for the finest voxels that so many
rays can train.
"""

import math
from dataclasses import dataclass

from ...config.grid import GridConfig

MAX_BOX_VOXELS = 10**9  # this keeps the blocks under 2²⁴, which `ray_packets.py` needs
MIN_SHRINK = 0.9  # a refinement is skipped unless it shrinks the voxels to less than this fraction of their size


@dataclass
class Schedule:
    """Every field but `config` is stored in the run, by its name."""

    config: GridConfig
    # These four come from the `SceneEstimate`.
    pixel_size: float
    silhouette_area: float
    has_hull: float  # 0 or 1
    subject_pixels: float

    rays_trained: float = 0
    steps_since_prune: float = 0
    rays_at_prune: float = 0
    progress_at_prune: float = 0
    rays_at_refinement: float = 0
    progress_at_refinement: float = 0
    ray_surplus: float = 1  # how many times more rays the run will have than its finest grid needs
    useful_ray_fraction: float = 1  # the fraction of the run's rays that it can train on without overfitting
    # The voxel size and the training error at the last refinement, and how fast the error fell with the voxel size
    # between the last two: error ∝ voxel_size ** error_exponent.
    previous_voxel_size: float = 0
    previous_error: float = 0
    error_exponent: float = 1e9  # until it is measured, the subject is taken to be detailed and not glossy

    def numbers(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if name != "config"}

    @property
    def useful_rays(self) -> float:
        return max(self.config.useful_epochs * self.subject_pixels, self.config.min_useful_rays)

    @property
    def lr_scale(self) -> float:
        """The factor on all learning rates that keeps a long run from overfitting. It helps only if there is a hull."""
        return self.useful_ray_fraction if self.has_hull else 1.0

    def lr_decay(self, progress: float) -> float:
        """Return the vertices' learning rate factor. It is 1 until the last refinement, then decays exponentially."""
        config, start = self.config, self.config.refinements[-1][0]
        final = config.final_lr_scale / self.ray_surplus**config.ray_surplus_exponent
        return final ** (max(progress - start, 0) / (1 - start))

    def refinement_is_due(self, progress: float) -> bool:
        return any(self.progress_at_refinement < start <= progress for start, _ in self.config.refinements)

    def record_error(self, voxel_size: float, error: float) -> None:
        """Update `error_exponent` from the training error that a voxel size has reached, just before it is refined."""
        if self.has_hull and error > 0 and voxel_size != self.previous_voxel_size:
            if self.previous_error:
                size_ratio = self.previous_voxel_size / voxel_size
                self.error_exponent = math.log(self.previous_error / error) / math.log(size_ratio)
            self.previous_voxel_size, self.previous_error = voxel_size, error

    def plan_refinement(self, voxel_size: float, box_voxels: int, progress: float, max_vertices: int) -> float | None:
        """Return the voxel size for a refinement that is due, or None if it is not worth making.

        This also updates `useful_ray_fraction` and `ray_surplus`. `box_voxels` counts the empty voxels too.
        """
        config = self.config
        rays_per_progress = (self.rays_trained - self.rays_at_refinement) / (progress - self.progress_at_refinement)
        total_rays = max(self.rays_trained + rays_per_progress * (1 - progress), 1)
        self.useful_ray_fraction = min(self.useful_rays / total_rays, 1)

        # The silhouette covers silhouette_area / voxel_size² voxels, which estimates the size of the visible surface.
        # The finest voxel size is the largest of four limits. They keep enough rays for each voxel, voxels no smaller
        # than `min_voxel_pixels`, the vertices within `max_vertices`, and the box within memory.
        by_rays = math.sqrt(config.prior_for(bool(self.has_hull)).rays_per_voxel * self.silhouette_area / total_rays)
        gloss = (config.detailed_exponent - self.error_exponent) / (config.detailed_exponent - config.glossy_exponent)
        by_pixels = config.min_voxel_pixels * self.pixel_size * 2 ** min(max(gloss, 0), 1)
        by_vertices = math.sqrt(config.vertices_per_silhouette_voxel * self.silhouette_area / max_vertices)
        by_box = voxel_size * math.cbrt(box_voxels / min(config.box_voxels_per_vertex * max_vertices, MAX_BOX_VOXELS))
        finest = max(by_rays, by_pixels, by_vertices, by_box)
        self.ray_surplus = (finest / by_rays) ** 2

        planned = finest * min(multiple for start, multiple in config.refinements if start <= progress)
        return planned if planned < MIN_SHRINK * voxel_size else None

    def record_refinement(self, progress: float) -> None:
        self.rays_at_refinement, self.progress_at_refinement = self.rays_trained, progress

    def prune_is_due(self, voxel_size: float, progress: float, refining: bool) -> bool:
        """Pruning comes at intervals and before a refinement, but only once every visible voxel has met some rays."""
        config = self.config
        needed_rays = config.prune_min_rays * self.silhouette_area / voxel_size**2
        has_evidence = self.rays_trained - self.rays_at_prune >= needed_rays
        is_time = refining or progress - self.progress_at_prune >= config.prune_interval
        return is_time and has_evidence and self.steps_since_prune >= config.prune_min_steps

    def restart_prune_interval(self, progress: float) -> None:
        self.rays_at_prune, self.progress_at_prune, self.steps_since_prune = self.rays_trained, progress, 0

    def rewind_to(self, progress: float) -> None:
        """Handle a run that is resumed with a larger budget. Its progress falls, and it may afford a finer grid."""
        if progress < max(self.progress_at_prune, self.progress_at_refinement):
            self.progress_at_prune = progress
            # This makes the last refinement due again.
            self.progress_at_refinement = min(progress, 0.99 * self.config.refinements[-1][0])
            self.rays_at_refinement = self.rays_trained * self.progress_at_refinement / max(progress, 1e-9)

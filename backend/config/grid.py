"""The hyperparameters of the voxel grid, which a run stores in its config.json. Standard library only.

Kernels take these as arguments, so only a change of `mlp_width` recompiles them. `progress` is the fraction of the run
that is done.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

from ...datasets.errors import UserError
from .validation import require_choice, require_positive, require_range, require_types

EngineKind = Literal["kernels", "torch"]


def _require_numbers(config: Any, may_be_zero: tuple[str, ...] = ()) -> None:
    require_types(config)
    for name, value in vars(config).items():
        if name in may_be_zero:
            require_range(name, value, 0, 1e12)
        elif isinstance(value, int | float):
            require_positive(name, value)


@dataclass(frozen=True)
class LossWeights:
    """Weights relative to the squared colour error. `fields/grid/losses.py` defines each loss."""

    alpha: float
    distortion: float
    density_smoothness: float
    feature_smoothness: float
    near_camera: float = 0.0
    near_camera_range: float = 1.0  # the t at which the near-camera loss has fallen to zero

    def __post_init__(self) -> None:
        _require_numbers(self, may_be_zero=tuple(name for name in vars(self) if name != "near_camera_range"))


@dataclass(frozen=True)
class ScenePrior:
    """The settings that depend on whether the grid starts from a visual hull or from fog that fills the scene."""

    initial_optical_depth: float  # of one voxel
    rays_per_voxel: float  # the rays that a run needs to converge, for each voxel of the subject's silhouette
    losses: LossWeights

    def __post_init__(self) -> None:
        _require_numbers(self)


@dataclass(frozen=True)
class DeviceSizes:
    """The batch sizes and `max_vertices` are upper limits, which `fields/memory_plan.py` lowers to fit."""

    # The batch grows with the grid, since many small steps do more for a coarse grid than a few large ones.
    min_batch_size: int
    max_batch_size: int
    mlp_width: int
    max_vertices: int

    def __post_init__(self) -> None:
        _require_numbers(self)
        if self.mlp_width not in (16, 32, 64, 128, 256):  # the CPU's kernels hold a layer in vector registers
            raise UserError(f"mlp_width is {self.mlp_width}.", "Give a power of two from 16 to 256.")

    def at_most(self, rays: int, vertices: int) -> Self:
        return replace(
            self,
            min_batch_size=min(self.min_batch_size, rays),
            max_batch_size=min(self.max_batch_size, rays),
            max_vertices=min(self.max_vertices, vertices),
        )


@dataclass(frozen=True)
class GridConfig:
    """How the grid of `fast` is trained, and those that `splats` and `nerf` begin with."""

    # "torch" is many times slower, and is for trying a change of model: see `fields/grid/torch_engine.py`.
    engine: EngineKind = "kernels"
    # The CPU's sizes train in a little over 3 GB.
    cpu: DeviceSizes = DeviceSizes(min_batch_size=2048, max_batch_size=16384, mlp_width=64, max_vertices=16_000_000)
    cuda: DeviceSizes = DeviceSizes(min_batch_size=16384, max_batch_size=65536, mlp_width=128, max_vertices=24_000_000)
    vertices_per_ray: int = 128  # a batch has one ray for this many vertices, rounded down to a power of two

    # Initialisation
    initial_resolution: int = 48  # voxels along the mean side of the scene's box
    initial_feature_std: float = 0.05
    solid_optical_depth: float = 2.0  # of one voxel of the sky or the ground, which start opaque
    from_hull: ScenePrior = ScenePrior(
        initial_optical_depth=0.05,
        rays_per_voxel=310,
        losses=LossWeights(alpha=0.1, distortion=0.008, density_smoothness=2e-4, feature_smoothness=1.5e-3),
    )
    # Fog that reaches to the cameras must be thin and smooth, or it leaves floaters. Empty space has zero distortion
    # loss, so the alpha loss is raised to prevent a collapse.
    from_fog: ScenePrior = ScenePrior(
        initial_optical_depth=0.01,
        rays_per_voxel=210,
        losses=LossWeights(
            alpha=0.4,
            distortion=0.013,
            density_smoothness=3e-3,
            feature_smoothness=5e-3,
            near_camera=0.02,
            near_camera_range=2.2,
        ),
    )
    # In an unbounded scene, the distortion loss rises from zero until this progress. Before the views agree on a
    # surface, it would push all the weight onto the sky, which starts opaque.
    distortion_warmup: float = 0.45

    # Ray marching
    step_size: float = 0.8  # in voxels
    max_samples: int = 95  # on a training ray. An odd count keeps the rays' buffers in different cache sets
    min_weight: float = 1e-2  # the CPU engine skips a sample of less rendering weight. See `batched_min_weight`
    # Faint fog must be free to grow until surfaces have formed. So `min_weight` starts at a fraction of its value, and
    # rises to all of it at the progress `min_weight_warmup`.
    initial_min_weight_scale: float = 0.1
    min_weight_warmup: float = 0.4
    # Marching stops when transmittance falls below this, or below `transmittance_over_min_weight` × `min_weight`, since
    # later samples could rarely pass `min_weight`.
    min_transmittance: float = 1e-2
    transmittance_over_min_weight: float = 1.6

    # RMSProp on the vertices
    density_lr: float = 0.32
    feature_lr: float = 0.1
    rmsprop_decay: float = 0.96
    density_epsilon: float = 1e-10
    feature_epsilon: float = 1e-8
    # After the last refinement, both rates decay to final_lr_scale / ray_surplus ** ray_surplus_exponent of their
    # value. The ray surplus is how many times more rays the run has than its finest grid needs.
    final_lr_scale: float = 0.3
    ray_surplus_exponent: float = 0.75
    # The GPU and torch engines step a vertex once a batch, where the CPU engine steps it once a ray. They need higher
    # rates, and keep fainter samples because their surfaces form later.
    batched_lr_scale: float = 1.7
    batched_min_weight: float = 4e-3

    # Adam on the colour MLP
    mlp_lr: float = 1e-2
    mlp_final_lr_scale: float = 0.02  # the rate is multiplied by this to the power of progress²
    mlp_beta2: float = 0.99
    mlp_epsilon: float = 1e-12

    # Coarse-to-fine refinement. Each pair is a progress, and the voxel size then as a multiple of the finest.
    refinements: tuple[tuple[float, float], ...] = ((0.02, 4.0), (0.05, 2.8), (0.12, 2.0), (0.24, 1.4), (0.45, 1.0))
    min_voxel_pixels: float = 0.7  # the finest voxel size, in pixel footprints
    # With fine detail, the error falls at least as fast as voxel_size ** detailed_exponent. With reflections it does
    # not, and small voxels would imitate them with semi-transparent density. So as the measured exponent falls to
    # `glossy_exponent`, the finest voxel size doubles.
    detailed_exponent: float = 1.5
    glossy_exponent: float = 0.9
    error_momentum: float = 0.9  # of the moving average by which that error is measured
    vertices_per_silhouette_voxel: float = 60  # predicts the number of vertices, to keep within `max_vertices`
    box_voxels_per_vertex: float = 40  # limits the box's voxels too, as pruning takes a byte for each, even if empty

    # Pruning
    prune_interval: float = 0.06  # in progress
    prune_threshold: float = 0.015  # a voxel is pruned if none of its corners has accumulated this much weight
    accumulated_weight_retention: float = 0.1  # the accumulated weights are multiplied by this at each pruning
    # Pruning waits for this many rays for each voxel of the silhouette, and for this many steps. A GPU reaches the
    # number of rays within a few steps, while fog still hides the concave surfaces.
    prune_min_rays: float = 25
    prune_min_steps: int = 30

    # Overfitting. At full learning rates, rays beyond both of these limits would only memorise the images.
    useful_epochs: float = 6  # passes over the subject's pixels
    min_useful_rays: float = 4e6
    # A longer run with a hull adds up to this much noise to the viewdirs, in radians. Otherwise the MLP would
    # learn to tell the training views apart by their direction.
    viewdir_noise: float = 0.08

    def __post_init__(self) -> None:
        require_choice("engine", self.engine, EngineKind)
        _require_numbers(self, may_be_zero=("min_weight", "batched_min_weight", "prune_threshold", "viewdir_noise"))
        for name in ("rmsprop_decay", "mlp_beta2", "error_momentum", "min_transmittance"):
            require_range(name, getattr(self, name), 0, 1)
        if not self.glossy_exponent < self.detailed_exponent:
            raise UserError(f"glossy_exponent is {self.glossy_exponent}.", "Give one below detailed_exponent.")
        starts = [start for start, _ in self.refinements]
        if not starts or starts != sorted(starts) or not all(0 < at < 1 and size > 0 for at, size in self.refinements):
            raise UserError(
                f"refinements is {self.refinements}.", "Give pairs of a rising progress below 1 and a size above zero."
            )

    def prior_for(self, has_hull: bool) -> ScenePrior:
        return self.from_hull if has_hull else self.from_fog

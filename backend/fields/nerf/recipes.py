"""The hyperparameters of `paper`, for each dataset family, and of `nerf`. Both presets run the same code."""

from dataclasses import dataclass, replace

from ...config.nerf_method import Encoding, RaySource, Strata


@dataclass(frozen=True)
class Recipe:
    """The hyperparameters of the MLPs and their training. The defaults are the released code's for Realistic Synthetic.

    A user may change the first group, which `Method` describes. The names are stored in runs as JSON keys.
    """

    encoding: Encoding = "released"
    position_octaves: int = 10
    direction_octaves: int = 4
    view_dependent: bool = True
    layers: int = 8
    width: int = 256
    coarse_samples: int = 64
    fine_samples: int = 128
    strata: Strata = "midpoints"
    disparity_sampling: bool = False
    density_noise: float = 0.0
    rays: int = 1024
    rays_from: RaySource = "one-image"
    crop_steps: int = 500  # without the crop, some seeds fit the white background and never recover
    rate: float = 5e-4
    final_rate: float = 5e-5

    white_background: bool = True  # otherwise the background is black, and rendered frames are opaque
    # No training sample lies farther than this from the origin along any axis. The paper's encoding divides by it.
    max_coordinate: float = 1.0
    has_proposal_grid: bool = False  # whether a voxel grid chooses where the MLPs are sampled
    proposal_fraction: float = 0.0  # the fraction of the run that is spent on training that grid
    exponential_density: bool = False  # whether the density's activation is exp instead of ReLU
    warm_up: float = 0.0  # the fraction of the MLPs' training over which the learning rate ramps up
    alpha_weight: float = 0.0  # the weight of the loss between a ray's opacity and its pixel's alpha
    beta2: float = 0.999  # this and epsilon are Adam's
    epsilon: float = 1e-7
    muon: bool = False  # whether Muon updates the hidden layers' matrices, in place of Adam

    @property
    def samples(self) -> int:
        return self.coarse_samples + self.fine_samples

    def lr_at(self, progress: float) -> float:
        """Return the learning rate, which decays exponentially from `rate` to `final_rate`, with a linear warm-up."""
        mlp_progress = max(progress - self.proposal_fraction, 0) / (1 - self.proposal_fraction)
        warmup_scale = min(1, 0.01 + mlp_progress / self.warm_up) if self.warm_up else 1
        return warmup_scale * self.rate * (self.final_rate / self.rate) ** mlp_progress


# `paper` uses the released code's recipe for the dataset's family.
RELEASED = {
    "synthetic": Recipe(),
    "deepvoxels": Recipe(rays=4096, crop_steps=0),
    # The learning rate decays tenfold over 250,000 steps, of which 200,000 are run.
    "llff": Recipe(
        rays=4096,
        rays_from="all-images",
        crop_steps=0,
        density_noise=1.0,
        white_background=False,
        final_rate=5e-4 * 0.1**0.8,
    ),
}
# `nerf` uses one of these two recipes, according to the device.
PROPOSAL_CPU = Recipe(
    coarse_samples=6,
    fine_samples=6,
    rays=512,
    rays_from="error",
    rate=6e-3,
    final_rate=3e-4,
    has_proposal_grid=True,
    proposal_fraction=0.05,
    exponential_density=True,
    warm_up=0.02,
    alpha_weight=0.1,
    beta2=0.99,
    epsilon=1e-12,
    muon=True,
)
PROPOSAL_GPU = replace(PROPOSAL_CPU, coarse_samples=12, fine_samples=20, rays=4096, rate=3e-3, final_rate=5e-5)

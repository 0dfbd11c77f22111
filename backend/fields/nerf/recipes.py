"""What sets `paper` and `nerf` apart, and each dataset family from the others. The networks and code are the same."""

from dataclasses import dataclass, replace

from ...config.nerf_method import Encoding, RaySource, Strata


@dataclass(frozen=True)
class Recipe:
    """The defaults are the released recipe for Realistic Synthetic. `Method` describes those that a user may change."""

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

    white_background: bool = True  # else black, and the picture is opaque
    max_coordinate: float = (
        1.0  # how far from the origin any sample lies, which the paper's form of the encoding divides by
    )
    has_proposal_grid: bool = False  # a grid tells where to sample
    proposal_fraction: float = 0.0  # of the run, spent on training that grid
    exponential_density: bool = False
    warm_up: float = 0.0  # in progress
    alpha_weight: float = 0.0
    beta2: float = 0.999
    epsilon: float = 1e-7
    muon: bool = False  # for the hidden layers, in place of Adam

    @property
    def samples(self) -> int:
        return self.coarse_samples + self.fine_samples

    def lr_at(self, progress: float) -> float:
        own = max(progress - self.proposal_fraction, 0) / (1 - self.proposal_fraction)
        ramp = min(1, 0.01 + own / self.warm_up) if self.warm_up else 1
        return ramp * self.rate * (self.final_rate / self.rate) ** own


RELEASED = {
    "synthetic": Recipe(),
    "deepvoxels": Recipe(rays=4096, crop_steps=0),
    # Tenfold decay over 250,000 steps, of which 200,000 are run.
    "llff": Recipe(
        rays=4096,
        rays_from="all-images",
        crop_steps=0,
        density_noise=1.0,
        white_background=False,
        final_rate=5e-4 * 0.1**0.8,
    ),
}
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

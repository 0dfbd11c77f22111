"""The method of the NeRF paper (Mildenhall et al. 2020): its options, its ablations and its published scores.

Standard library only.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from .validation import require_choice, require_range, require_types

Encoding = Literal["released", "paper"]
Strata = Literal["midpoints", "bins", "fixed"]
RaySource = Literal["one-image", "all-images", "error"]

# The lowest and highest value of each numeric option of `Method`.
METHOD_RANGES = {
    "position_octaves": (0, 24),
    "direction_octaves": (0, 24),
    "layers": (1, 32),
    "width": (8, 2048),
    "coarse_samples": (3, 2048),
    "fine_samples": (0, 2048),
    "density_noise": (0, 100),
    "rays": (1, 1 << 20),
    "crop_steps": (0, 10**9),
    "rate": (1e-12, 1),
    "final_rate": (1e-12, 1),
}

# The scores that the paper reports for its Realistic Synthetic and LLFF scenes, in the order of PAPER_METRICS.
PAPER_METRICS = ("psnr", "ssim", "lpips")
PAPER_SCORES = {
    "chair": (33.00, 0.967, 0.046),
    "drums": (25.01, 0.925, 0.091),
    "ficus": (30.13, 0.964, 0.044),
    "hotdog": (36.18, 0.974, 0.121),
    "lego": (32.54, 0.961, 0.050),
    "materials": (29.62, 0.949, 0.063),
    "mic": (32.91, 0.980, 0.028),
    "ship": (28.65, 0.856, 0.206),
    "room": (32.70, 0.948, 0.178),
    "fern": (25.17, 0.792, 0.280),
    "leaves": (20.92, 0.690, 0.316),
    "fortress": (31.16, 0.881, 0.171),
    "orchids": (20.36, 0.641, 0.321),
    "flower": (27.40, 0.827, 0.219),
    "trex": (26.80, 0.880, 0.249),
    "horns": (27.45, 0.828, 0.268),
}


@dataclass(frozen=True)
class Method:
    """Changes to the recipe of paper or nerf. An option that is not given keeps the recipe's value."""

    encoding: Encoding | None = None
    """The positional encoding. released: x, then its octaves. paper: the octaves of πx, with x scaled to [-1, 1]."""
    position_octaves: int | None = None
    """The number of frequencies, L, that encode the position. 0 turns the encoding off."""
    direction_octaves: int | None = None
    """The number of frequencies, L, that encode the viewing direction. 0 turns the encoding off."""
    view_dependent: bool | None = None
    """Whether colour depends on the viewing direction."""
    layers: int | None = None
    """The number of layers before the density output, in each network."""
    width: int | None = None
    """The width of those layers."""
    coarse_samples: int | None = None
    """Stratified samples per ray."""
    fine_samples: int | None = None
    """Further samples per ray, drawn according to the coarse weights. 0 trains the coarse network alone."""
    strata: Strata | None = None
    """The coarse samples' jitter. midpoints: as released. bins: within equal bins, as in the paper. fixed: none."""
    disparity_sampling: bool | None = None
    """Space the coarse samples evenly in inverse depth."""
    ndc: bool | None = None
    """Use normalised device coordinates. This needs a forward-facing dataset."""
    density_noise: float | None = None
    """The standard deviation of the noise that training adds to the density before its activation."""
    rays: int | None = None
    """Rays per step (the batch size)."""
    rays_from: RaySource | None = None
    """Draw each step's rays from one image, from all of them, or where the error is high."""
    crop_steps: int | None = None
    """With --rays-from one-image, draw rays only from the image's centre for this many steps at the start."""
    rate: float | None = None
    """The initial learning rate."""
    final_rate: float | None = None
    """The learning rate at the end of the run. It decays exponentially to this."""

    def __post_init__(self) -> None:
        require_types(self)
        for name, choices in (("encoding", Encoding), ("strata", Strata), ("rays_from", RaySource)):
            if getattr(self, name) is not None:
                require_choice(name, getattr(self, name), choices)
        for name, (low, high) in METHOD_RANGES.items():
            require_range(name, getattr(self, name), low, high)

    def changes(self) -> dict[str, Any]:
        """Return the options that were given, by name."""
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class Ablation:
    """A row of the paper's table 2, with the PSNRs that the paper reports for it."""

    method: Method
    mean_psnr: float  # over the eight Realistic Synthetic scenes
    lego_psnr: float
    views: int | None = None  # the number of training views, or None for all


ABLATIONS = {
    "minimal": Ablation(
        Method(position_octaves=0, view_dependent=False, coarse_samples=256, fine_samples=0), 26.67, 26.38
    ),
    "no-encoding": Ablation(Method(position_octaves=0, direction_octaves=0), 28.77, 27.75),
    "no-view-dependence": Ablation(Method(view_dependent=False), 27.66, 29.93),
    "no-hierarchy": Ablation(Method(coarse_samples=256, fine_samples=0), 30.06, 31.42),
    "far-fewer-images": Ablation(Method(), 27.78, 27.97, views=25),
    "fewer-images": Ablation(Method(), 29.79, 31.53, views=50),
    "fewer-frequencies": Ablation(Method(position_octaves=5, direction_octaves=2), 30.59, 30.77),
    "more-frequencies": Ablation(Method(position_octaves=15, direction_octaves=6), 30.81, 32.50),
    "complete": Ablation(Method(), 31.01, 32.54),
}


def paper_scores(dataset: Path) -> dict[str, float]:
    """Return the paper's scores for the scene that a dataset folder is named after. They are empty for any other."""
    scores = PAPER_SCORES.get(dataset.absolute().name.casefold().replace("t-rex", "trex"), ())
    return {f"paper_{metric}": score for metric, score in zip(PAPER_METRICS, scores, strict=False)}

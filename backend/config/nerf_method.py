"""The choices in the paper's method, and its ablations. Standard library only: the add-on imports this."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from .validation import require_choice, require_range

Encoding = Literal["released", "paper"]
Strata = Literal["midpoints", "bins", "fixed"]
RaySource = Literal["one-image", "all-images", "error"]


@dataclass(frozen=True)
class Method:
    """Changes to the recipe of paper or nerf. What is left out keeps the recipe's value."""

    encoding: Encoding | None = None
    """released: the input, then its octaves. paper: octaves of π times an input scaled into [-1, 1]."""
    position_octaves: int | None = None
    """L for position. 0 turns the encoding off."""
    direction_octaves: int | None = None
    """L for direction. 0 turns the encoding off."""
    view_dependent: bool | None = None
    """Whether colour depends on the direction."""
    layers: int | None = None
    """Layers before the density, in each network."""
    width: int | None = None
    """Their width."""
    coarse_samples: int | None = None
    """Stratified samples a ray."""
    fine_samples: int | None = None
    """Further samples by the coarse weights. 0 trains the coarse network alone."""
    strata: Strata | None = None
    """midpoints: as released. bins: one draw in each even bin, as in the paper's text. fixed: no jitter."""
    disparity_sampling: bool | None = None
    """Space the coarse samples evenly in inverse depth."""
    ndc: bool | None = None
    """Use normalised device coordinates, which only a forward-facing dataset can."""
    density_noise: float | None = None
    """The deviation of noise added to the density before its activation, in training."""
    rays: int | None = None
    """Rays a step."""
    rays_from: RaySource | None = None
    """Draw each step's rays from one image, from all of them, or where the error is high."""
    crop_steps: int | None = None
    """Steps for which rays of one image come only from its middle."""
    rate: float | None = None
    """The first learning rate."""
    final_rate: float | None = None
    """The rate that it falls to exponentially, by the end of the run."""

    def __post_init__(self) -> None:
        for name, choices in (("encoding", Encoding), ("strata", Strata), ("rays_from", RaySource)):
            if getattr(self, name) is not None:
                require_choice(name, getattr(self, name), choices)
        for name, (low, high) in LIMITS.items():
            require_range(name, getattr(self, name), low, high)

    def changes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


LIMITS = {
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


@dataclass(frozen=True)
class Ablation:
    """A row of the paper's table 2."""

    method: Method
    mean_psnr: float  # the paper's, over the eight Realistic Synthetic scenes
    lego_psnr: float
    views: int | None = None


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


METRICS = ("psnr", "ssim", "lpips")
SCENES = {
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


def paper_scores(dataset: Path) -> dict[str, float]:
    scores = SCENES.get(dataset.absolute().name.casefold().replace("t-rex", "trex"), ())
    return {f"paper_{metric}": score for metric, score in zip(METRICS, scores, strict=False)}

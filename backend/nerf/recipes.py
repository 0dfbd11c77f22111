"""What sets `paper` and `nerf` apart. The networks and the code are the same."""

from dataclasses import dataclass

from ..tune import K


@dataclass(frozen=True)
class Recipe:
    coarse_samples: int
    fine_samples: int
    rays: int
    rate: float
    final_rate: float
    warm_up: float = 0.0  # in progress
    guide_share: float = 0.0  # of the run, spent on a grid that tells where to sample
    alpha_weight: float = 0.0
    beta2: float = 0.999
    epsilon: float = 1e-7
    muon: bool = False

    @property
    def guided(self) -> bool:
        return self.guide_share > 0

    def rate_at(self, progress: float) -> float:
        own = max(progress - self.guide_share, 0) / (1 - self.guide_share)
        ramp = min(1, 0.01 + own / self.warm_up) if self.warm_up else 1
        return ramp * self.rate * (self.final_rate / self.rate) ** own


PAPER = Recipe(coarse_samples=64, fine_samples=128, rays=1024, rate=5e-4, final_rate=5e-5)
GUIDED_CPU = Recipe(K("NC", 6), K("NF", 6), K("NB", 512), K("LR", 6e-3), K("LR1", 3e-4), 0.02, K("GP", 0.05), 0.1, 0.99, 1e-12, K("MU", True))
GUIDED_GPU = Recipe(
    K("NC", 12), K("NF", 20), K("NB", 4096), K("LR", 3e-3), K("LR1", 5e-5), 0.02, K("GP", 0.05), 0.1, 0.99
)

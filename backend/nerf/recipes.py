"""What sets `paper` and `nerf` apart. The networks and the code are the same."""

from dataclasses import dataclass, replace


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
    muon: bool = False  # for the hidden layers, in place of Adam

    @property
    def guided(self) -> bool:
        return self.guide_share > 0

    def rate_at(self, progress: float) -> float:
        own = max(progress - self.guide_share, 0) / (1 - self.guide_share)
        ramp = min(1, 0.01 + own / self.warm_up) if self.warm_up else 1
        return ramp * self.rate * (self.final_rate / self.rate) ** own


PAPER = Recipe(coarse_samples=64, fine_samples=128, rays=1024, rate=5e-4, final_rate=5e-5)
GUIDED_CPU = Recipe(
    coarse_samples=6,
    fine_samples=6,
    rays=512,
    rate=6e-3,
    final_rate=3e-4,
    warm_up=0.02,
    guide_share=0.05,
    alpha_weight=0.1,
    beta2=0.99,
    epsilon=1e-12,
    muon=True,
)
GUIDED_GPU = replace(GUIDED_CPU, coarse_samples=12, fine_samples=20, rays=4096, rate=3e-3, final_rate=5e-5)

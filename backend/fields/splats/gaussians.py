"""A set of 3D Gaussians, as files and other programs describe them (Kerbl et al. 2023)."""

from dataclasses import dataclass
from typing import Any, Self

from torch import Tensor

# The variance of the filter that blurs each Gaussian on the screen, in pixels². Its opacity falls to match, as in
# Mip-Splatting, so no Gaussian gains from the blur. This is the variance of Cycles' default pixel filter.
PIXEL_VARIANCE = 0.17
MIN_ALPHA = 1 / 255  # a Gaussian ends where its alpha falls below this
MAX_OPACITY = 0.99


@dataclass(frozen=True)
class Gaussians:
    """All are float32. Colours are sRGB values, and are blended as they are, from the least camera z to the most."""

    positions: Tensor  # [n, 3]
    scales: Tensor  # [n, 3]: the standard deviations along the Gaussian's own axes
    rotations: Tensor  # [n, 4]: unit quaternions w, x, y, z, from its own axes to the world's
    opacities: Tensor  # [n], from 0 to 1
    harmonics: Tensor  # [n, 16, 3]: see `harmonics.py`

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: slice | Tensor) -> Self:
        return type(self)(*(values[index] for values in vars(self).values()))

    def to_host(self) -> Self:
        return type(self)(*(values.cpu() for values in vars(self).values()))


def rotation_matrix(w: Any, x: Any, y: Any, z: Any) -> list[list[Any]]:
    """Return the rows of a unit quaternion's matrix. This is only arithmetic, so kernels can call it too."""
    return [
        [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
    ]

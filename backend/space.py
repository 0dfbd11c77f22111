"""The one scene space: how a dataset's frame maps into a field's."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..datasets.cameras import Array, similarity_from

Vector = tuple[float, float, float]

HALF_EXTENT = 1.2  # the size of the paper's subjects, for which its encoding's frequencies were chosen
UNLIMITED = 1e9


@dataclass(frozen=True)
class SceneSpace:
    """A point of the dataset lies at (point - centre) * scale in the field. The rest is in the field's units."""

    centre: Vector
    scale: float
    low: Vector
    high: Vector
    near: float = 0.0
    far: float = UNLIMITED

    @classmethod
    def around(cls, low: Array, high: Array) -> Self:
        """The space that centres a box of the dataset and gives it a standard size."""
        scale = 2 * HALF_EXTENT / float((high - low).max())
        half = (high - low) / 2 * scale
        return cls(_vector((low + high) / 2), scale, _vector(-half), _vector(half))

    @property
    def dataset_to_field(self) -> Array:
        return similarity_from(self.scale, -self.scale * np.array(self.centre))


RELEASED_SYNTHETIC = SceneSpace((0.0, 0.0, 0.0), 1.0, (-1.5, -1.5, -1.5), (1.5, 1.5, 1.5), near=2.0, far=6.0)


def _vector(values: Array) -> Vector:
    return float(values[0]), float(values[1]), float(values[2])

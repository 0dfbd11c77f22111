"""A rendered frame, and the uncompressed file that carries it to Blender. Only numpy: the add-on imports this."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Frame:
    rgba: NDArray[np.uint8]  # [height, width, 4]: display sRGB with straight alpha
    depth: NDArray[np.float32]  # [height, width]: camera z, and 0 where a ray hit nothing
    normals: NDArray[np.float32] | None = None  # [height, width, 3]: unit vectors, and 0 where a ray hit nothing

    @classmethod
    def from_bands(cls, bands: list[Self]) -> Self:
        """Join horizontal bands, from top to bottom, into one frame with no normals."""
        return cls(np.concatenate([band.rgba for band in bands]), np.concatenate([band.depth for band in bands]))

    def write(self, path: Path) -> None:
        with path.open("wb") as file:
            for image in (self.rgba, self.depth, self.normals):
                if image is not None:
                    np.save(file, image)

    @classmethod
    def read_and_delete(cls, path: Path) -> Self:
        """Read a frame from a file that `write` wrote, and delete the file."""
        with path.open("rb") as file:
            frame = cls(np.load(file), np.load(file), np.load(file) if file.peek(1) else None)
        path.unlink()
        return frame

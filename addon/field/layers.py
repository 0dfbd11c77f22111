"""Merging the frames of a scene's fields into render passes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...backend.protocol.frame import Frame
from ...datasets.cameras import Array
from ..working_space import to_working_space

EMPTY_DEPTH = 1e10  # the depth that Blender's engines give to empty pixels


@dataclass(frozen=True, eq=False)
class Layer:
    """One field's rendered frame, converted to the conventions of Blender's passes."""

    frame: Frame
    field_to_world: Array

    @property
    def colour(self) -> NDArray[np.float32]:
        """RGBA in the working space, with premultiplied alpha."""
        alpha = self.frame.rgba[..., 3:] / np.float32(255)
        return np.concatenate([to_working_space(self.frame.rgba[..., :3]) * alpha, alpha], 2)

    @property
    def depth(self) -> NDArray[np.float32]:
        return np.where(self.frame.depth > 0, self.frame.depth, np.float32(EMPTY_DEPTH))[..., None]

    @property
    def normals(self) -> NDArray[np.float32]:
        """Unit normals in world coordinates. Normals transform by the inverse transpose."""
        assert self.frame.normals is not None
        normals = self.frame.normals @ np.linalg.inv(self.field_to_world[:3, :3]).astype(np.float32)
        return normals / np.linalg.norm(normals, axis=2, keepdims=True).clip(1e-30)


def merged_passes(layers: list[Layer], height: int, width: int) -> dict[str, NDArray[np.float32]]:
    """Alpha-composite each pixel's layers from front to back. Depth and normal come from the nearest layer."""
    colour, normals = (np.zeros((height, width, channels), np.float32) for channels in (4, 3))
    if not layers:
        return {"Combined": colour, "Depth": np.full((height, width, 1), EMPTY_DEPTH, np.float32), "Normal": normals}
    depths = np.stack([layer.depth for layer in layers])
    order = depths.argsort(0)
    for layer_colour in np.take_along_axis(np.stack([layer.colour for layer in layers]), order, 0):
        colour += (1 - colour[..., 3:]) * layer_colour
    normals = np.take_along_axis(np.stack([layer.normals for layer in layers]), order[:1], 0)[0]
    return {"Combined": colour, "Depth": depths.min(0), "Normal": normals}

"""Converting a result's sRGB colours to Blender's working space, which may be ACEScg or Rec.2020 from Blender 5."""

import numpy as np
from mathutils import Color
from numpy.typing import NDArray

from ..backend.io.srgb import SRGB_TO_LINEAR


def srgb_primaries() -> NDArray[np.float32]:
    """Return sRGB's red, green and blue in the working space, as the rows of a matrix."""
    return np.array([Color(row).from_rec709_linear_to_scene_linear()[:] for row in np.eye(3).tolist()], np.float32)


def to_working_space(srgb: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Convert 8-bit sRGB colours [..., 3] to linear colours in the working space."""
    linear, primaries = SRGB_TO_LINEAR[srgb], srgb_primaries()
    return linear if np.allclose(primaries, np.eye(3), atol=1e-3) else linear @ primaries

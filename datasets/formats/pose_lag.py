"""Repair transforms files whose poses were written one frame late.

This happens when a script moves Blender's camera and reads `matrix_world` before the scene has been updated.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from .transforms_file import TransformsFile

POSE_LAG_NOTE = (
    "In {names}, each transform_matrix stands at the position that the frame before it states, so the poses were "
    "written one frame late. Each image takes the next frame's matrix, and the last image is left out."
)


def fix_pose_lag(file: TransformsFile) -> TransformsFile:
    """Give each frame the next frame's matrix and drop the last frame, if the frames' `position` keys prove a lag.

    Otherwise return the same `file` object.
    """
    try:
        stated = np.array([frame["position"] for frame in file.frames], float)
        in_matrix = np.array([frame["transform_matrix"] for frame in file.frames], float)[:, :3, 3]
        stated, in_matrix = stated - stated[0], in_matrix - stated[0]  # Map coordinates would all count as close.
        close = partial(np.allclose, atol=1e-4 * np.abs(stated).max())
        lags = len(stated) > 2 and close(stated[:-1], in_matrix[1:]) and not close(stated, in_matrix)
    except (IndexError, KeyError, TypeError, ValueError):
        return file  # Most files state no positions, and the reader reports any other fault.
    pairs = zip(file.frames, file.frames[1:], strict=False)
    frames = [frame | {"transform_matrix": following["transform_matrix"]} for frame, following in pairs]
    return replace(file, frames=frames) if lags else file

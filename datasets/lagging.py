"""A script that moves Blender's camera and reads `matrix_world` before an update writes each pose one frame late."""

from dataclasses import replace

import numpy as np

from .transforms import TransformsFile

NOTE = (
    "In {names}, each transform_matrix stands at the position that the frame before it states, so the poses were "
    "written one frame late. Each image takes the next frame's matrix, and the last image is left out."
)


def fix_pose_lag(file: TransformsFile) -> TransformsFile:
    """The file itself, unless the positions that its frames also state prove the lag."""
    try:
        stated = np.array([frame["position"] for frame in file.frames], float)
        posed = np.array([frame["transform_matrix"] for frame in file.frames], float)[:, :3, 3]
        lags = len(stated) > 2 and np.allclose(stated[:-1], posed[1:]) and not np.allclose(stated, posed)
    except (IndexError, KeyError, TypeError, ValueError):  # most files state none, and the reader names other faults
        return file
    pairs = zip(file.frames, file.frames[1:], strict=False)
    frames = [frame | {"transform_matrix": following["transform_matrix"]} for frame, following in pairs]
    return replace(file, frames=frames) if lags else file

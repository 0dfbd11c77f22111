"""Reading a view's depth image, as nerfstudio defines them."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...datasets.errors import UserError
from .image_decode import explain_read_errors, open_image

INTEGER_UNIT = 1e-3  # whole numbers are thousandths of the dataset's unit


def read_depth(path: Path) -> NDArray[np.float32]:
    """Return camera z [height, width] in the dataset's units, from a .npy file or a grey image of 16 or 32 bits."""
    if path.suffix.lower() == ".npy":
        with explain_read_errors(path):
            depth = np.lib.format.open_memmap(path, "r").squeeze()
    else:
        with open_image(path) as image:
            depth = np.asarray(image)
    if depth.ndim != 2 or depth.itemsize < 2 or depth.dtype.kind not in "iuf":
        raise UserError(f"{path} is not a depth image.", "Give one channel of 16 or 32 bits.")
    return (depth * (1.0 if depth.dtype.kind == "f" else INTEGER_UNIT)).astype(np.float32)

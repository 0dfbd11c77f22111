"""OpenEXR images, which hold linear light with premultiplied alpha. Each function raises ValueError or RuntimeError."""

from pathlib import Path

import numpy as np
import OpenEXR
from numpy.typing import NDArray

from ..datasets.limits import check_image_size


def exr_size(path: Path) -> tuple[int, int]:
    sizes = []
    for part in OpenEXR.File(str(path), header_only=True).parts:
        (left, top), (right, bottom) = (map(int, corner) for corner in part.header["dataWindow"])
        sizes.append((right - left + 1, bottom - top + 1))
        check_image_size(*sizes[-1])
    if not sizes:
        raise ValueError("it is truncated or damaged")
    return sizes[0]


def read_exr(path: Path) -> NDArray[np.uint8]:
    """As Blender's Standard view transform shows it. Of several layers, the first Combined pass is read."""
    exr_size(path)
    parts = OpenEXR.File(str(path), separate_channels=True).parts
    planes = {name: channel.pixels for part in parts for name, channel in part.channels.items()}
    if not planes:
        raise ValueError("it is truncated or damaged")
    layers = sorted(name[:-1] for name in planes if name == "R" or name.endswith("Combined.R"))
    layer = min(layers, key=len, default="")
    names = [layer + band for band in "RGB"] if layers else ["Y" if "Y" in planes else "V"] * 3
    if not planes.keys() >= set(names):
        raise ValueError(f"it has no colour, only {', '.join(planes)}")
    light = np.nan_to_num(np.dstack([planes[name] for name in names]).astype(np.float32))
    alpha = np.nan_to_num(planes.get(layer + "A", np.ones(light.shape[:2])).astype(np.float32)).clip(0, 1)[..., None]
    light = np.minimum(light.clip(min=0), alpha) / np.maximum(alpha, 1e-6)
    display = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return (np.dstack([display, alpha]) * 255).round().astype(np.uint8)

"""Splats as an SPZ file of version 3: whole arrays of small integers, in one gzip stream."""

import gzip
import math
import struct
from dataclasses import replace

import numpy as np
import torch
from numpy.typing import NDArray

from .....datasets.cameras import Array
from ....fields.splats.gaussians import Gaussians
from ....fields.splats.harmonics import MAX_DEGREE
from .opening_view import OpeningView

Bytes = NDArray[np.uint8]

MAGIC, VERSION, ANTIALIASED = b"NGSP", 3, 1
FRACTIONAL_BITS_RANGE = (4, 23)  # of a position's 24 bits
MIN_LOG_SCALE, LOG_SCALE_STEP = -10, 1 / 16
MIN_SCALE, MAX_SCALE = math.exp(MIN_LOG_SCALE), math.exp(MIN_LOG_SCALE + 255 * LOG_SCALE_STEP)
COLOUR_STEP = 1 / (0.15 * 255)
PIXEL_FRACTION = 1 / 8  # a position's step, and the smallest scale, are at most this much of a pixel at the subject


def scale_for_spz(gaussians: Gaussians, view: OpeningView) -> float:
    """Return the power of ten that brings the splats within SPZ's range of sizes. It is 1 for most scenes."""
    step = PIXEL_FRACTION * view.pixel_size
    largest = float(_within_reach(gaussians, view.target, 2**23 * step).scales.max())
    least, most = MIN_SCALE / step, min(MAX_SCALE / max(largest, step), 2.0 ** -FRACTIONAL_BITS_RANGE[0] / step)
    return 10.0 ** max(math.ceil(math.log10(least)), min(math.floor(math.log10(most)), 0))


def encode_spz(gaussians: Gaussians, view: OpeningView) -> bytes:
    """`view` tells where the subject is, and how precise it has to be."""
    bits = int(np.clip(math.ceil(-math.log2(PIXEL_FRACTION * view.pixel_size)), *FRACTIONAL_BITS_RANGE))
    gaussians = _within_reach(gaussians, view.target, (2**23 - 2) / 2**bits - np.abs(view.target).max())
    positions = (gaussians.positions.double() * 2**bits).round().numpy().astype("<i4", order="C")
    harmonics = gaussians.harmonics.numpy()
    arrays = [
        positions.view(np.uint8).reshape(-1, 4)[:, :3],
        _to_bytes(255 * gaussians.opacities.numpy()),
        _to_bytes(harmonics[:, 0] / COLOUR_STEP + 127.5),
        _to_bytes((gaussians.scales.log().numpy() - MIN_LOG_SCALE) / LOG_SCALE_STEP),
        _smallest_three(gaussians.rotations.roll(-1, 1).numpy()),
        _to_bytes((harmonics[:, 1:] * 16).round() * 8 + 128),
    ]
    header = struct.pack("<4sIIBBBx", MAGIC, VERSION, len(gaussians), MAX_DEGREE, bits, ANTIALIASED)
    return gzip.compress(header + b"".join(array.tobytes() for array in arrays), 6, mtime=0)


def _within_reach(gaussians: Gaussians, centre: Array, reach: float) -> Gaussians:
    """Draw distant splats, such as a sky's, to within `reach` of `centre`. From there they look the same as before.

    Those in the nearer half stay where they are, and the rest keep their order of distance.
    """
    offsets = gaussians.positions.double() - torch.from_numpy(centre)
    distances = (offsets.norm(dim=1, keepdim=True) / reach).clamp_min(0.5)
    shrink = (1 - 1 / (4 * distances)) / distances
    positions = offsets * shrink + torch.from_numpy(centre)
    return replace(gaussians, positions=positions.float(), scales=gaussians.scales * shrink.float())


def _to_bytes(values: np.ndarray) -> Bytes:
    return values.round().clip(0, 255).astype(np.uint8)


def _smallest_three(quaternions: np.ndarray) -> NDArray[np.uint32]:
    """Pack each x, y, z, w as the index of its largest value, and a sign and 9 bits for each of the other three."""
    largest = np.abs(quaternions).argmax(1)
    is_largest = np.arange(4) == largest[:, None]
    others = quaternions[~is_largest].reshape(-1, 3) * np.sign(quaternions[is_largest])[:, None]
    fields = (others < 0) << 9 | (np.abs(others) * math.sqrt(2) * 511).round().clip(0, 511).astype(np.int64)
    return np.asarray(largest << 30 | fields[:, 0] << 20 | fields[:, 1] << 10 | fields[:, 2], "<u4")

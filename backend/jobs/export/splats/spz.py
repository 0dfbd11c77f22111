"""Splats as an SPZ file of version 2: whole arrays of small integers, in one gzip stream.

More programs read this version than later ones. Version 3 differs only in how it packs large rotations, and these files
have none.
"""

import math
import struct
from bisect import bisect_left
from dataclasses import replace

import numpy as np
import torch
from imagecodecs import gzip_encode
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from .....datasets.cameras import Array
from ....fields.splats.gaussians import Gaussians
from ....fields.splats.harmonics import MAX_DEGREE
from .harmonics_rounding import error_feedback, rounded_harmonics
from .opening_view import OpeningView

Bytes = NDArray[np.uint8]

MAGIC, VERSION, ANTIALIASED = b"NGSP", 2, 1
FRACTIONAL_BITS_RANGE = (4, 23)  # of a position's 24 bits
MIN_LOG_SCALE, LOG_SCALE_STEP = -10, 1 / 16
MIN_SCALE, MAX_SCALE = math.exp(MIN_LOG_SCALE), math.exp(MIN_LOG_SCALE + 255 * LOG_SCALE_STEP)
COLOUR_STEP = 1 / (0.15 * 255)
PIXEL_FRACTION = 1 / 8  # a position's step, and the smallest scale, are at most this much of a pixel at the subject
# The harmonics are rounded to the finest of these steps, in 128ths, that keeps the file to a tenth of a PLY's size.
HARMONIC_STEPS = [quarters / 4 for quarters in range(4, 49)]
COARSE_STEP = 6  # from this step on, the other harmonics' errors hide the lowest bit of degree 0
BYTES_PER_SPLAT = 23.6
SMALL_FILE = 100_000  # in bytes. Nothing is gained by making a file smaller than this
SAMPLE_RUNS, RUN_LENGTH = 32, 500  # each step is tried on this many runs of neighbouring splats
SAMPLING_MARGIN = 0.15  # in bytes a splat. With this, a file is seldom too large and compressed again
GZIP_LEVEL = 10  # from this level on, libdeflate finds the best matches. The harmonics are an eighth smaller for it


def scale_for_spz(gaussians: Gaussians, view: OpeningView) -> float:
    """Return the power of ten that brings the splats within SPZ's range of sizes. It is 1 for most scenes."""
    step = PIXEL_FRACTION * view.pixel_size
    largest = float(_within_reach(gaussians, view.target, 2**23 * step).scales.max())
    least, most = MIN_SCALE / step, min(MAX_SCALE / max(largest, step), 2.0 ** -FRACTIONAL_BITS_RANGE[0] / step)
    return 10.0 ** max(math.ceil(math.log10(least)), min(math.floor(math.log10(most)), 0))


def encode_spz(gaussians: Gaussians, view: OpeningView) -> bytes:
    """`view` tells where the subject is, how precise it has to be, and from where it is seen."""
    bits = int(np.clip(math.ceil(-math.log2(PIXEL_FRACTION * view.pixel_size)), *FRACTIONAL_BITS_RANGE))
    gaussians = _within_reach(gaussians, view.target, (2**23 - 2) / 2**bits - np.abs(view.target).max())
    # In this order, neighbours in the file share the bytes of x, and the high bytes of y.
    gaussians = gaussians[torch.from_numpy(np.lexsort(_fixed_point(gaussians, bits).T[::-1]))]
    header = struct.pack("<4sIIBBBx", MAGIC, VERSION, len(gaussians), MAX_DEGREE, bits, ANTIALIASED)
    positions, opacities, scales, rotations = shapes = _pack_shapes(gaussians, bits)
    harmonics = gaussians.harmonics.numpy()
    feedback = error_feedback(gaussians.positions.numpy(), view.training_cameras)
    budget = max(BYTES_PER_SPLAT, SMALL_FILE / len(gaussians))
    room, steps = budget - sum(map(_bytes_each, shapes)), HARMONIC_STEPS
    while True:
        step = _finest_step(steps, harmonics, feedback, room - SAMPLING_MARGIN)
        colours, rest = _pack_harmonics(harmonics, step, feedback)
        arrays = positions, opacities, colours, scales, rotations, rest
        content = _gzip(b"".join([header, *(array.tobytes() for array in arrays)]))
        excess, steps = len(content) / len(gaussians) - budget, [each for each in steps if each > step]
        if excess <= 0 or not steps:
            return content
        room -= excess + SAMPLING_MARGIN


def _fixed_point(gaussians: Gaussians, bits: int) -> NDArray[np.int32]:
    return np.ascontiguousarray((gaussians.positions.numpy() * 2**bits).round(), "<i4")


def _pack_shapes(gaussians: Gaussians, bits: int) -> tuple[Bytes, Bytes, Bytes, Bytes]:
    """Return the bytes of the positions, the opacities, the scales and the rotations."""
    scales, quaternions = _with_least_rotation(gaussians)
    return (
        _fixed_point(gaussians, bits).view(np.uint8).reshape(-1, 3, 4)[..., :3],
        _to_bytes(255 * gaussians.opacities.numpy()),
        _to_bytes((np.log(scales.clip(MIN_SCALE)) - MIN_LOG_SCALE) / LOG_SCALE_STEP),
        _to_bytes(127.5 * (quaternions[:, :3] + 1)),
    )


def _finest_step(steps: list[float], harmonics: NDArray[np.float32], feedback: Array, room: float) -> float:
    """Return the first of `steps` at which a sample of the harmonics takes `room` bytes a splat, or else the last."""
    runs = np.arange(len(harmonics)) // RUN_LENGTH
    sample = harmonics[runs % (runs[-1] // SAMPLE_RUNS + 1) == 0]

    def fits(step: float) -> bool:
        return sum(map(_bytes_each, _pack_harmonics(sample, step, feedback))) <= room

    return steps[bisect_left(steps[:-1], True, key=fits)]


def _pack_harmonics(harmonics: NDArray[np.float32], step: float, feedback: Array) -> tuple[Bytes, Bytes]:
    """Return the bytes of degree 0, and those of the higher degrees. A `step` of 8.25 is 9 for a quarter of them."""
    steps = np.floor(step + np.arange(len(harmonics)) / len(harmonics))
    rounded = rounded_harmonics(harmonics, steps / 128, feedback)
    colours = _to_bytes(rounded[:, 0] / COLOUR_STEP + 127.5, multiple=1 if step < COARSE_STEP else 2)
    return colours, _to_bytes(128 * rounded[:, 1:] + 128)


def _bytes_each(rows: np.ndarray) -> float:
    return len(_gzip(rows.tobytes())) / len(rows)


def _gzip(content: bytes) -> bytes:
    return bytes(gzip_encode(content, level=GZIP_LEVEL))


def _within_reach(gaussians: Gaussians, centre: Array, reach: float) -> Gaussians:
    """Bring distant splats, such as a sky's, within `reach` of `centre`. From there they look the same as before.

    Those in the nearer half stay where they are, and the rest keep their order of distance.
    """
    offsets = gaussians.positions.double() - torch.from_numpy(centre)
    distances = (offsets.norm(dim=1, keepdim=True) / reach).clamp_min(0.5)
    shrink = (1 - 1 / (4 * distances)) / distances
    positions = offsets * shrink + torch.from_numpy(centre)
    return replace(gaussians, positions=positions.float(), scales=gaussians.scales * shrink.float())


def _with_least_rotation(gaussians: Gaussians) -> tuple[Array, Array]:
    """Return scales, and quaternions as x, y, z, w, for the same shapes. Each w is over 0.85.

    A Gaussian's own axes can be named in 24 ways, which differ by the rotations of a cube. The way that turns least
    compresses best, and lets a reader find w precisely from x, y and z.
    """
    turns, rotations = Rotation.create_group("O"), Rotation.from_quat(gaussians.rotations.roll(-1, 1).numpy())
    nearest = np.abs(rotations.as_quat() @ turns.as_quat().T).argmax(1)
    axes = np.abs(turns.as_matrix()).argmax(2)[nearest]
    quaternions = (rotations * turns[nearest].inv()).as_quat(canonical=True)
    return np.take_along_axis(gaussians.scales.numpy(), axes, 1), quaternions


def _to_bytes(values: np.ndarray, multiple: int = 1) -> Bytes:
    return ((values / multiple).round() * multiple).clip(0, 255).astype(np.uint8)

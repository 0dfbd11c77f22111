"""A volume as it is stored: about a sixth of its size in half precision.

Each used vertex is predicted from its neighbours in its brick, and what remains is rounded to a byte for each lane,
the more coarsely the less training has used the vertex. Zstandard packs the bytes.
"""

import numpy as np
import quadrants as qd
import torch
import zstandard
from torch import Tensor

from ...core.field import State
from ...data.visual_hull import VoxelMask
from ...runtime.kernels import Bytes, Floats, Ints, Static
from .bitsets import BRICK, flags_from
from .occupancy import Layout, has_bit
from .simd import LAST, WIDTH, Row, Rows, with_last
from .voxel_grid import Volume

# The steps at coarseness 0, which are stored with the codes. Each further degree multiplies them by √2.
FEATURE_STEP, DENSITY_STEP = 0.008, 0.009
TYPICAL_COARSENESS, COARSEST = 10, 16
SMALL_VOLUME = 4_000_000  # vertices; a smaller one is rounded more finely, as its size is no matter
TRACKS = 1024


def pack_volume(volume: Volume, with_features: bool = True) -> State:
    layout = volume.layout
    state = {
        "blocks": torch.tensor(layout.cells.shape, device="cpu"),
        "cells": _compress(layout.cells),
        "low_and_cell": torch.tensor([*layout.low, layout.cell], dtype=torch.float64, device="cpu"),
        "contracted": torch.tensor(layout.contracted, device="cpu"),
    }
    if not with_features:
        return state | {"log_density": volume.log_density[layout.used_rows()].half()}
    used, starts = _places(layout)
    count = int(starts[-1])
    coarseness, codes = (
        _coarseness(volume.usage[flags_from(used)]),
        used.new_empty(count * WIDTH + 1, dtype=torch.uint8),
    )
    _run_codec(volume, used, starts, coarseness, codes, (FEATURE_STEP, DENSITY_STEP), encodes=True)
    steps = torch.tensor([FEATURE_STEP, DENSITY_STEP], dtype=torch.float64, device="cpu")
    return state | {"steps": steps, "coarseness": _compress(coarseness), "codes": _compress(codes[:-1])}


def pack_moments(volume: Volume) -> State:
    """What further training needs besides."""
    rows = volume.layout.used_rows()
    tables = {"density_moments": volume.density_moments, "feature_moments": volume.features[:, LAST]}
    return {name: table[rows].bfloat16() for name, table in (tables | {"usage": volume.usage}).items()}


def unpack_volume(state: State, device: torch.device) -> Volume:
    layout = _unpack_layout(state, device)
    volume = Volume.empty(layout, with_features="codes" in state or "features" in state)
    if "codes" in state:
        used, starts = _places(layout)
        count = int(starts[-1])
        coarseness = _decompress(state["coarseness"], count + 1).to(device)
        codes = _decompress(state["codes"], count * WIDTH).to(device)
        if count:
            _run_codec(volume, used, starts, coarseness, codes, tuple(state["steps"].tolist()), encodes=False)
    tables = {"log_density": volume.log_density, "density_moments": volume.density_moments, "usage": volume.usage}
    tables["feature_moments"] = volume.features[:, LAST]
    if "features" in state:  # version 1 of the run format stored the rows as they are
        tables["features"] = volume.features[:, : state["features"].shape[1]]
    if stored := tables.keys() & state.keys():
        rows = layout.used_rows()
        for name in stored:
            tables[name][rows] = state[name].to(device).float()
    return volume


def _unpack_layout(state: State, device: torch.device) -> Layout:
    place = state["low_and_cell"].numpy()
    low, cell = place[:3].copy(), float(place[3])
    if "occupied" in state:  # version 1
        shape = state["shape"].tolist()
        occupied = np.unpackbits(state["occupied"].numpy(), count=int(np.prod(shape))).view(bool).reshape(shape)
        return Layout.of(VoxelMask(torch.from_numpy(occupied).to(device), low, cell))
    cells = _decompress(state["cells"], 8 * int(state["blocks"].prod())).view(torch.int64)
    return Layout(cells.view(state["blocks"].tolist()).to(device), low, cell, bool(state["contracted"]))


def _places(layout: Layout) -> tuple[Tensor, Tensor]:
    """Each brick's used vertices, and how many there are up to its end."""
    used = layout.used_vertices()
    return used, flags_from(used).view(-1, BRICK).sum(1, dtype=torch.int32).cumsum(0, dtype=torch.int32)


def _coarseness(usage: Tensor) -> Tensor:
    """A step goes with the inverse root of the usage, so that every vertex adds the same error to the pictures."""
    share = usage / usage.mean().clamp_min(1e-20) * max(SMALL_VOLUME / max(len(usage), 1), 1.0)
    degrees = (TYPICAL_COARSENESS - share.add_(1e-9).log2_()).round_().clamp_(0, COARSEST).byte()
    return torch.cat([degrees, degrees.new_zeros(1)])  # a kernel takes no empty array


def _run_codec(
    volume: Volume, used: Tensor, ends: Tensor, coarseness: Tensor, codes: Tensor, steps: tuple, encodes: bool
) -> None:
    decoded = volume.features.new_empty(TRACKS * BRICK, WIDTH)
    tables = volume.log_density, volume.features, used.view(torch.int32), ends
    _codec(*tables, coarseness, codes, decoded, *steps, encodes)


def _compress(tensor: Tensor) -> Tensor:
    compressor = zstandard.ZstdCompressor(level=1, write_checksum=True, threads=torch.get_num_threads())
    return torch.frombuffer(bytearray(compressor.compress(tensor.cpu().numpy().data.cast("B"))), dtype=torch.uint8)


def _decompress(packed: Tensor, size: int) -> Tensor:
    """Raises ValueError unless it holds just `size` bytes."""
    content = torch.empty(size, dtype=torch.uint8, device="cpu")
    try:
        with zstandard.ZstdDecompressor().stream_reader(packed.numpy().data) as reader:
            if reader.readinto(content.numpy()) != size or reader.read(1):
                raise ValueError("a packed table does not match the grid")
    except zstandard.ZstdError as error:
        raise ValueError(f"a packed table is damaged: {error}") from error
    return content


@qd.func
def _prediction(used: Ints, decoded: Rows, first_row: int, first_slot: int, place: int, last: Row) -> Row:
    """The mean of the used vertices just below a place in its brick, or else the `last` one decoded."""
    total, count = 1e-3 * last, 1e-3
    for stride in qd.static((16, 4, 1)):
        if place // stride & 3 and has_bit(used, first_row + qd.max(place - stride, 0)):
            total, count = total + decoded[first_slot + place - stride], count + 1
    return total * (1 / count)


@qd.kernel(fastcache=True)
def _codec(
    log_density: Floats,
    features: Rows,
    used: Ints,
    ends: Ints,
    coarseness: Bytes,
    codes: Bytes,
    decoded: Rows,
    feature_step: float,
    density_step: float,
    encodes: Static,
) -> None:
    """The encoder decodes too, so that it predicts from the same values. Log density takes the last lane."""
    qd.loop_config(block_dim=8)
    for track in range(TRACKS):
        bricks = (ends.shape[0] + TRACKS - 1) // TRACKS
        units = with_last(qd.Vector.one(qd.f32, WIDTH) * feature_step, density_step)
        for brick in range(qd.max(track * bricks, 1), qd.min((track + 1) * bricks, ends.shape[0])):
            vertex, last = ends[brick - 1], qd.Vector.zero(qd.f32, WIDTH)
            for place in range(BRICK):
                row = brick * BRICK + place
                if has_bit(used, row):
                    guess = _prediction(used, decoded, brick * BRICK, track * BRICK, place, last)
                    degree, code = int(coarseness[vertex]), qd.Vector.zero(qd.f32, WIDTH)
                    if qd.static(encodes):
                        rest = (with_last(features[row], log_density[row]) - guess) / units
                        largest = qd.max(rest, 0.0 - rest).max()
                        while largest > 127 * _multiple(degree) and degree < 40:
                            degree += 1
                        code = qd.round(rest * (1 / _multiple(degree)))
                        coarseness[vertex] = qd.u8(degree)
                        for lane in qd.static(range(WIDTH)):
                            codes[vertex * WIDTH + lane] = qd.u8(int(code[lane]) + 128)
                    else:
                        code = Row([float(codes[vertex * WIDTH + lane]) for lane in qd.static(range(WIDTH))]) - 128.0
                    last = guess + code * units * _multiple(degree)
                    decoded[track * BRICK + place] = last
                    if qd.static(not encodes):
                        features[row], log_density[row] = with_last(last, 0.0), last[LAST]
                    vertex += 1


@qd.func
def _multiple(degree: int) -> float:
    return (1 << (qd.min(degree, 40) >> 1)) * qd.select(degree & 1, 1.41421356, 1.0)

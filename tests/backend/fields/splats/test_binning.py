"""Each device's lists of the splats in each tile, and their order of depth."""

import numpy as np
import pytest
import quadrants as qd
import torch

from nerfsmith.backend.fields.splats.binning import bin_splats
from nerfsmith.backend.fields.splats.cpu_blending import HISTOGRAM_SIZE, sort_by_depth
from nerfsmith.backend.fields.splats.gpu_binning import sort_splats
from nerfsmith.backend.fields.splats.screen_space import DEPTH, SPAN_BASE
from nerfsmith.backend.fields.splats.tables import pack
from nerfsmith.backend.runtime.kernels import Ints


@qd.kernel
def sort_each_tile(splat_bits: Ints, entries: Ints, starts: Ints, scratch: Ints):
    for _ in range(1):
        for tile in range(starts.shape[0] - 1):
            if starts[tile + 1] > starts[tile]:
                sort_by_depth(splat_bits, entries, starts[tile], starts[tile + 1] - starts[tile], scratch, 5)


def tile_lists(hardware, depths, corners, sizes, across, down):
    spans = pack(torch.tensor(corners + SPAN_BASE * sizes, device=hardware.device).float())
    splats = spans.new_zeros(len(depths), 16)
    splats[:, DEPTH] = spans.new_tensor(depths)
    if hardware.is_gpu:
        entries, starts = sort_splats(splats, spans, across, down)
    else:
        entries, starts = bin_splats(spans, across, down)
        scratch = starts.new_empty(5 + HISTOGRAM_SIZE + 3 * int(starts.diff().max()))
        sort_each_tile(splats.view(torch.int32).view(-1), entries, starts, scratch)
    return [entries[first:end].tolist() for first, end in zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True)]


@pytest.mark.parametrize(
    "levels",
    [np.geomspace(0.05, 1e4, 300), 3 + 2.0**-20 * np.arange(300), np.array([2.0])],
    ids=["far apart", "very close", "all equal"],
)
@pytest.mark.parametrize(("across", "down"), [(1, 1), (7, 5)])
def test_a_tile_lists_its_splats_by_depth_and_equal_depths_by_index(hardware, levels, across, down):
    random = np.random.default_rng(0)
    depths, corners = random.choice(levels, 640), random.integers([across, down], size=(640, 2))
    sizes = random.integers([across, down] - corners + 1)  # some are zero, and some reach the last tile
    expected = []
    for row, column in np.ndindex(down, across):
        inside = np.flatnonzero(((corners <= [column, row]) & (corners + sizes > [column, row])).all(1))
        expected.append(inside[depths[inside].argsort(kind="stable")].tolist())
    assert tile_lists(hardware, depths, corners, sizes, across, down) == expected and all(expected)


def test_tiles_that_no_splat_touches_have_empty_lists(hardware):
    corners, sizes = np.zeros((2, 16, 2), int)
    assert tile_lists(hardware, np.ones(16), corners, sizes, 3, 2) == [[]] * 6
    corners[9], sizes[9] = (1, 0), (1, 2)
    assert tile_lists(hardware, np.ones(16), corners, sizes, 3, 2) == [[], [9], [], [], [9], []]

"""The operations across the lanes of vectors, against torch's."""

import pytest
import quadrants as qd
import torch

from nerfsmith.backend.runtime.devices import select_hardware
from nerfsmith.backend.runtime.kernels import Floats, Static, vectors
from nerfsmith.backend.runtime.simd import LANES, Vec8s, Vec16s, lane_sum, lane_sums, to_floats, transpose

# Whole numbers have exact sums. The kernels need the alignment of torch's memory, which NumPy's lacks.
ROWS = torch.randint(-1000, 1000, (LANES, LANES), generator=torch.Generator().manual_seed(0)).float()


@pytest.fixture(autouse=True)
def on_cpu():
    select_hardware("cpu")


def test_lane_sum():
    @qd.kernel
    def sum_lanes(wide: Vec16s, narrow: Vec8s, out: Floats):
        out[0], out[1] = lane_sum(wide[0]), lane_sum(narrow[0])

    sum_lanes(ROWS, ROWS.reshape(-1, 8), out := torch.zeros(2))
    assert out.tolist() == [ROWS[0].sum(), ROWS[0, :8].sum()]


@pytest.mark.parametrize("count", [1, 11, 12, 16])
def test_lane_sums(count):
    @qd.kernel
    def sum_rows(rows: Vec16s, count: Static, out: Vec16s):
        for n in range(1):
            loaded = [rows[row] for row in qd.static(range(count))]
            out[n] = lane_sums(loaded)

    sum_rows(ROWS, count, out := torch.zeros(1, LANES))
    assert torch.equal(out[0, :count], ROWS[:count].sum(1))


def test_transpose():
    @qd.kernel
    def transpose_rows(rows: Vec16s, out: Vec16s):
        for _ in range(1):
            loaded = [rows[row] for row in qd.static(range(LANES))]
            columns = transpose(loaded)
            for n in qd.static(range(LANES)):
                out[n] = columns[n]

    transpose_rows(ROWS, out := torch.zeros_like(ROWS))
    assert torch.equal(out, ROWS.T)


def test_to_floats():
    @qd.kernel
    def halve(rows: vectors(LANES, qd.i32), out: Vec16s):
        for n in range(LANES):
            out[n] = to_floats(rows[n]) * 0.5

    halve(ROWS.int(), out := torch.zeros_like(ROWS))
    assert torch.equal(out, ROWS / 2)

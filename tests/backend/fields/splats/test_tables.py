"""The tables of packets in which the kernels hold Gaussians."""

import numpy as np
import pytest
import torch

from nerfsmith.backend.fields.splats.gaussians import MAX_OPACITY, Gaussians
from nerfsmith.backend.fields.splats.tables import MOMENT_COLUMNS, OPACITY, PIXEL_SIZE, SplatTables, pack
from nerfsmith.datasets.cameras import Camera


def random_parts(scatter, count, device="cpu"):
    gaussians, generator = scatter(Camera.from_angle(np.eye(4), 8, 8, 1.0), count), torch.Generator().manual_seed(0)
    pixel_sizes, moments = (
        torch.rand(count, generator=generator),
        torch.rand(count, MOMENT_COLUMNS, generator=generator),
    )
    return (
        Gaussians(*(each.to(device) for each in vars(gaussians).values())),
        pixel_sizes.to(device),
        moments.to(device),
    )


def assert_holds(tables, gaussians, pixel_sizes, moments):
    found = vars(tables.gaussians()), tables.column(tables.shapes, PIXEL_SIZE), tables.rows(tables.moments)
    torch.testing.assert_close(found, (vars(gaussians), pixel_sizes, moments), atol=0, rtol=0)
    assert tables.shapes[:, OPACITY].count_nonzero() == tables.count == len(gaussians)


@pytest.mark.parametrize("count", [1, 15, 16, 17, 48])
def test_a_packet_has_a_row_in_each_lane_and_the_last_is_filled_with_copies(count):
    rows = torch.arange(3.0 * count).view(count, 3)
    table = pack(rows)
    assert table.shape == (-(-count // 16), 3, 16) and table.is_contiguous()
    for n in range(16 * len(table)):
        assert torch.equal(table[n // 16, :, n % 16], rows[min(n, count - 1)])


@pytest.mark.parametrize("count", [1, 16, 37])
def test_tables_and_their_resumable_state_give_back_exactly_what_went_in(scatter, count):
    parts = random_parts(scatter, count)
    tables = SplatTables.from_gaussians(*parts)
    assert_holds(tables, *parts)
    assert_holds(SplatTables.from_state(tables.state(resumable=True), torch.device("cpu")), *parts)


def test_the_state_for_rendering_has_no_moments_and_rounds_only_the_harmonics(scatter):
    gaussians, pixel_sizes, moments = random_parts(scatter, 37)
    state = SplatTables.from_gaussians(gaussians, pixel_sizes, moments).state(resumable=False)
    gaussians.harmonics.copy_(gaussians.harmonics.half())
    assert_holds(SplatTables.from_state(state, torch.device("cpu")), gaussians, pixel_sizes, moments[:0])


def test_no_gaussian_is_wholly_opaque(scatter):
    gaussians, pixel_sizes, _ = random_parts(scatter, 5)
    gaussians.opacities.fill_(1)
    assert (SplatTables.from_gaussians(gaussians, pixel_sizes).gaussians().opacities == MAX_OPACITY).all()


@pytest.mark.parametrize("count", [1, 32, 75])
def test_select_takes_any_gaussians_in_any_order(hardware, scatter, count):
    parts = random_parts(scatter, 37, hardware.device)
    indices = torch.randint(37, (count,), generator=torch.Generator().manual_seed(0)).to(hardware.device)
    tables = SplatTables.from_gaussians(*parts)
    assert_holds(tables.select(indices), *(part[indices] for part in parts))
    assert_holds(tables, *parts)

"""Reshaping and storing the grid."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from nerfsmith.backend.fields.grid.bitsets import cells_around, cells_from, corners_of, gaps_between
from nerfsmith.backend.fields.grid.compression import pack_moments, pack_volume, unpack_volume
from nerfsmith.backend.fields.grid.voxel_grid import refined


def test_bit_sets_spread_as_dense_arrays_do():
    flags = np.pad(np.random.default_rng(0).random((12, 9, 17)) < 0.02, 1)
    cells = cells_from(torch.from_numpy(flags))
    for spread, origin in ((corners_of, -1), (cells_around, 0)):
        expected = ndimage.binary_dilation(flags, np.ones((2, 2, 2)), origin=origin)
        assert torch.equal(spread(cells), cells_from(torch.from_numpy(expected)))
    blocks = torch.zeros(9, 7, 8, dtype=torch.int64)
    blocks[1, 5, 2] = blocks[7, 0, 0] = -1
    distances = ndimage.distance_transform_cdt(blocks == 0, "chessboard")
    np.testing.assert_array_equal(gaps_between(blocks, 4), distances.clip(max=4))


def test_density_at_points_is_trilinear_and_zero_in_empty_space(grid):
    points = torch.rand(3000, 3) * 2.6 - 1.3
    corners, shares, occupied = grid.corners_at(points.double())
    expected = (shares * grid.log_density[corners]).sum(-1).exp() * occupied
    grid.assert_close(grid.volume.density(points.to(grid.device)), expected)


def test_halving_the_cells_keeps_the_field(grid):
    finer = grid.volume.resampled(refined(grid.volume.layout, grid.CELL / 2))
    points = (torch.rand(3000, 3) * 2.6 - 1.3).to(grid.device)
    grid.assert_close(finer.density(points), grid.volume.density(points))


def test_pruning_keeps_the_cells_around_a_vertex(grid):
    kept = torch.zeros_like(grid.volume.usage, dtype=torch.bool)
    kept[grid.rows.cpu()[(torch.stack(grid.at, 1) == torch.tensor([3, 4, 4])).all(1)]] = True
    grid.volume.layout.keep_cells_around(kept)
    expected = torch.zeros_like(grid.occupied)
    expected[2:4, 3:5, 3:5] = grid.occupied[2:4, 3:5, 3:5]
    assert expected.any() and torch.equal(grid.volume.layout.cells.cpu(), cells_from(expected))


def test_packing_keeps_the_vertices_that_are_used_most_closely(grid):
    volume, often = grid.volume, grid.rows[::2]
    volume.usage[often], volume.density_moments[grid.rows] = 5.0, 0.25
    volume.features[often[0], 0] = 300.0
    state = {name: value.cpu() for name, value in (pack_volume(volume) | pack_moments(volume)).items()}
    restored = unpack_volume(state, grid.device)
    assert torch.equal(restored.layout.cells, volume.layout.cells)
    grid.assert_close(restored.features[often], volume.features[often], 1.5)
    assert (restored.features[often] - volume.features[often]).abs().median() < 0.01
    assert (restored.log_density[often] - volume.log_density[often]).abs().median() < 0.01
    grid.assert_close(restored.log_density[grid.rows[1::2]], volume.log_density[grid.rows[1::2]], 1.5)
    assert torch.equal(restored.density_moments, volume.density_moments)
    for codes in (state["codes"][:-9], state["coarseness"], state["codes"].flip(0)):
        with pytest.raises(ValueError, match="packed table"):
            unpack_volume(state | {"codes": codes}, grid.device)

"""Reshaping and storing the grid."""

import numpy as np
import pytest
import torch
from scipy import ndimage

from nerfsmith.backend.fields.grid.bitsets import bitset_from, block_distances, corners_of, voxels_around
from nerfsmith.backend.fields.grid.compression import decode_grid, encode_grid, encode_optimiser_state
from nerfsmith.backend.fields.grid.voxel_grid import upsampled


def test_bit_sets_spread_as_dense_arrays_do():
    flags = np.pad(np.random.default_rng(0).random((12, 9, 17)) < 0.02, 1)
    voxels = bitset_from(torch.from_numpy(flags))
    for spread, origin in ((corners_of, -1), (voxels_around, 0)):
        expected = ndimage.binary_dilation(flags, np.ones((2, 2, 2)), origin=origin)
        assert torch.equal(spread(voxels), bitset_from(torch.from_numpy(expected)))
    blocks = torch.zeros(9, 7, 8, dtype=torch.int64)
    blocks[1, 5, 2] = blocks[7, 0, 0] = -1
    distances = ndimage.distance_transform_cdt(blocks == 0, "chessboard")
    np.testing.assert_array_equal(block_distances(blocks, 4), distances.clip(max=4))


def test_density_at_points_is_trilinear_and_zero_in_empty_space(scene):
    points = torch.rand(3000, 3) * 2.6 - 1.3
    corners, weights, occupied = scene.dense_corners(points.double())
    expected = (weights * scene.log_density[corners]).sum(-1).exp() * occupied
    scene.assert_close(scene.grid.density(points.to(scene.device)), expected)


def test_halving_the_voxels_keeps_the_field(scene):
    finer = scene.grid.resampled(upsampled(scene.grid.occupancy, scene.voxel_size / 2))
    points = (torch.rand(3000, 3) * 2.6 - 1.3).to(scene.device)
    scene.assert_close(finer.density(points), scene.grid.density(points))


def test_pruning_keeps_the_voxels_around_a_vertex(scene):
    kept = torch.zeros_like(scene.grid.accumulated_weight, dtype=torch.bool)
    kept[scene.vertices.cpu()[(torch.stack(scene.ijk, 1) == torch.tensor([3, 4, 4])).all(1)]] = True
    scene.grid.occupancy.prune(kept)
    expected = torch.zeros_like(scene.occupied)
    expected[2:4, 3:5, 3:5] = scene.occupied[2:4, 3:5, 3:5]
    assert expected.any() and torch.equal(scene.grid.occupancy.voxel_bits.cpu(), bitset_from(expected))


def stored(grid):
    return {name: value.cpu() for name, value in (encode_grid(grid) | encode_optimiser_state(grid)).items()}


def test_compression_keeps_a_value_that_overflows_its_code(scene):
    scene.grid.accumulated_weight[scene.vertices], scene.grid.features[scene.vertices[0], 0] = 5.0, 300.0
    restored = decode_grid(stored(scene.grid), False, scene.device)
    assert restored.features[scene.vertices[0], 0].item() == pytest.approx(300, rel=0.005)


def test_compression_keeps_the_vertices_that_are_used_most_closely(scene):
    grid, often, never = scene.grid, scene.vertices[::2], scene.vertices[1::2]
    grid.accumulated_weight[often], grid.density_moments[scene.vertices] = 5.0, 0.25
    grid.log_density[scene.vertices] += 8  # even the coarsest step then tells every value from zero
    state = stored(grid)
    restored = decode_grid(state, False, scene.device)
    assert torch.equal(restored.occupancy.voxel_bits, grid.occupancy.voxel_bits)
    assert (restored.features[often] - grid.features[often]).abs().max() < 0.05
    assert (restored.features[often] - grid.features[often]).abs().median() < 0.01
    assert (restored.log_density[often] - grid.log_density[often]).abs().median() < 0.01
    assert (restored.log_density[often] - grid.log_density[often]).abs().max() < 0.06
    # The coarsest step is 2.3, and a value is rounded to the nearest step.
    assert 1 < (restored.log_density - grid.log_density)[never].abs().max() < 1.16 < grid.log_density[never].min()
    assert torch.equal(restored.density_moments, grid.density_moments)
    for codes in (state["codes"][:-9], state["levels"], state["codes"].flip(0)):
        with pytest.raises(ValueError, match="packed table"):
            decode_grid(state | {"codes": codes}, False, scene.device)

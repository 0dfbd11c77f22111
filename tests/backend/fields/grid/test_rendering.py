import numpy as np
import pytest
import torch

from nerfsmith.backend.core.rays import Rays
from nerfsmith.backend.data.visual_hull import VoxelMask
from nerfsmith.backend.fields.grid.marching import Stride, Tape, trace
from nerfsmith.backend.fields.grid.occupancy import Layout
from nerfsmith.backend.fields.grid.voxel_grid import Volume


def test_values_match_plain_torch(grid):
    drawn = grid.engine.draw(grid.volume, Rays(grid.rays.packed.to(grid.device)), grid.STRIDE)
    twin = grid.twin(torch.full((200,), 0.5), grid.log_density.double(), grid.features.double())
    assert (twin["opacity"] > 0.3).sum() > 50 and (twin["opacity"] == 0).any()
    grid.assert_close(drawn.colour, twin["colour"])
    grid.assert_close(drawn.opacity, twin["opacity"])
    grid.assert_close(drawn.depth, twin["depth"], 2e-3)


def test_many_rays_are_drawn_as_each_is_marched_alone_when_faint_and_hidden_samples_are_dropped(grid):
    origins, stride = torch.randn(20_011, 3) * 2, Stride(0.7, min_weight=0.03, min_transmittance=0.3)
    rays = Rays(Rays.between(origins, torch.randn_like(origins) * 0.5 - origins, 0.0, 9.0).packed.to(grid.device))
    drawn = grid.engine.draw(grid.volume, rays, stride)
    alone, depths = trace(grid.volume, rays, torch.full_like(drawn.depth, 0.5), stride)
    assert (drawn.opacity > 0.7).sum() > 2000 and drawn.opacity.max() < 0.99
    differs = ((drawn.opacity - alone[:, 15]).abs() > 1e-3) | ((drawn.depth - depths).abs() > 1e-2)
    assert differs.sum() < 20  # rounding decides for a sample on a cell's face


def test_a_ray_ends_when_its_track_is_full(grid):
    rays, offsets = Rays(grid.rays.packed.to(grid.device)), torch.rand(200).to(grid.device)
    whole, short = tapes = [Tape.empty(200, length, grid.device, shades=False) for length in (81, 3)]
    for tape in tapes:
        trace(grid.volume, rays, offsets, grid.STRIDE, tape, shades=False)
    assert whole.counts.max() > 3 and torch.equal(short.counts, whole.counts.clamp(max=3))


def test_uniform_fog_follows_beers_law(grid):
    volume = Volume.empty(Layout.of(VoxelMask.filling(grid.LOW, grid.LOW + 2.099, grid.CELL, grid.device)))
    volume.log_density.fill_(np.log(0.8))
    rays = Rays(torch.tensor([[-3.0, 0.01, 0.01, 2, 0, 0, 0, 99, 1, 0, 0]], device=grid.device))
    assert grid.engine.draw(volume, rays, grid.STRIDE).opacity.item() == pytest.approx(1 - np.exp(-0.8 * 2.1), abs=1e-4)


def contracted(points):
    largest = points.abs().amax(-1, True).clamp_min(1)
    return torch.where(points.abs() >= largest, (2 - 1 / largest) * points.sign(), points / largest)


def test_a_contracted_grid_is_marched_along_the_image_of_each_ray(grid):
    """Against a sum over very many points of the true ray, each contracted on its own."""
    layout = Layout.of(VoxelMask.filling(np.full(3, -2.0), np.full(3, 2.0), 1 / 8, grid.device), contracted=True)
    volume, rows, slope = Volume.empty(layout), layout.used_rows(), torch.tensor([0.5, -0.3, 0.4])
    volume.log_density[rows] = layout.positions(rows) @ slope.to(grid.device) - 1
    origins = torch.randn(40, 3) * 2
    rays = Rays.between(origins, torch.randn(40, 3) - origins * 0.7, 0.1, 1e9)
    rays.packed[:10, 7] = 2.5
    drawn = grid.engine.draw(volume, Rays(rays.packed.to(grid.device)), Stride(0.02, 0.0, 0.0))

    t = torch.logspace(-1, 4, 40_000, dtype=torch.float64).minimum(rays.far)
    points = contracted(Rays(rays.packed.double()).at(t))
    lengths = points.diff(dim=1).norm(dim=2)
    thickness = (points[:, 1:] @ slope.double() - 1).exp() * lengths * (lengths < 0.01)  # the map jumps between slabs
    grid.assert_close(drawn.opacity, 1 - (-thickness.sum(1)).exp(), 5e-3)
    weights = (thickness - thickness.cumsum(1)).exp() * (1 - (-thickness).exp())
    grid.assert_close(drawn.depth[:10], ((weights * t[:, 1:]).sum(1) / weights.sum(1))[:10], 1e-2)
    shrink = 1 / origins.abs().amax(1).clamp_min(1)
    grid.assert_close(volume.density(origins.to(grid.device)), (contracted(origins) @ slope - 1).exp() * shrink)

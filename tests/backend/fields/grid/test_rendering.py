import numpy as np
import pytest
import torch

from nerfsmith.backend.config.grid import GridConfig
from nerfsmith.backend.core.rays import Rays
from nerfsmith.backend.core.voxel_mask import VoxelMask
from nerfsmith.backend.fields.grid.marching import MarchConfig, SampleBuffer, march_batch
from nerfsmith.backend.fields.grid.occupancy import OccupancyGrid
from nerfsmith.backend.fields.grid.torch_engine import TorchEngine
from nerfsmith.backend.fields.grid.voxel_grid import VoxelGrid


@pytest.fixture(params=["kernels", "torch"])
def engine(scene, request):
    return scene.engine if request.param == "kernels" else TorchEngine(scene.mlp, GridConfig())


@pytest.mark.parametrize("march", [MarchConfig(0.7, 0.0, 0.0), MarchConfig(0.7, 0.03, 0.3)], ids=["all", "limits"])
def test_values_match_plain_torch(any_scene, march):
    scene = any_scene
    rendered = scene.engine.render(scene.grid, Rays(scene.rays.packed.to(scene.device)), march)
    expected = scene.reference.render(scene.reference_grid, Rays(scene.rays.packed.double()), march)
    assert (expected.opacity > 0.3).sum() > 50 and (expected.opacity == 0).any()
    scene.assert_close(rendered.colour, expected.colour)
    scene.assert_close(rendered.opacity, expected.opacity)
    scene.assert_close(rendered.depth, expected.depth, 2e-3)


def test_many_rays_are_rendered_as_each_is_marched_alone_when_faint_and_hidden_samples_are_dropped(scene):
    origins, march = torch.randn(20_011, 3) * 2, MarchConfig(0.7, min_weight=0.03, min_transmittance=0.3)
    rays = Rays(Rays.between(origins, torch.randn_like(origins) * 0.5 - origins, 0.0, 9.0).packed.to(scene.device))
    rendered = scene.engine.render(scene.grid, rays, march)
    alone, depths = march_batch(scene.grid, rays, torch.full_like(rendered.depth, 0.5), march)
    assert (rendered.opacity > 0.7).sum() > 2000 and rendered.opacity.max() < 0.99
    differs = ((rendered.opacity - alone[:, 15]).abs() > 1e-3) | ((rendered.depth - depths).abs() > 1e-2)
    assert differs.sum() < 20  # rounding decides for a sample on a voxel's face


def test_a_ray_ends_when_its_buffer_is_full(scene):
    rays, jitter = Rays(scene.rays.packed.to(scene.device)), torch.rand(200).to(scene.device)
    whole, short = buffers = [SampleBuffer.empty(200, length, scene.device, with_features=False) for length in (81, 3)]
    for buffer in buffers:
        march_batch(scene.grid, rays, jitter, scene.MARCH, buffer, with_features=False)
    assert whole.counts.max() > 3 and torch.equal(short.counts, whole.counts.clamp(max=3))


def test_uniform_fog_follows_beers_law(scene, engine):
    grid = VoxelGrid.empty(
        OccupancyGrid.from_mask(VoxelMask.full(scene.low, scene.low + 2.099, scene.voxel_size, scene.device))
    )
    grid.log_density.fill_(np.log(0.8))
    rays = Rays(torch.tensor([[-3.0, 0.01, 0.01, 2, 0, 0, 0, 99, 1, 0, 0]], device=scene.device))
    assert engine.render(grid, rays, scene.MARCH).opacity.item() == pytest.approx(1 - np.exp(-0.8 * 2.1), abs=1e-4)


def contracted(points):
    largest = points.abs().amax(-1, True).clamp_min(1)
    return torch.where(points.abs() >= largest, (2 - 1 / largest) * points.sign(), points / largest)


def test_a_contracted_grid_is_marched_along_the_image_of_each_ray(scene, engine):
    """Against a sum over very many points of the true ray, each contracted on its own."""
    occupancy = OccupancyGrid.from_mask(
        VoxelMask.full(np.full(3, -2.0), np.full(3, 2.0), 1 / 8, scene.device), contracted=True
    )
    grid, vertices, slope = VoxelGrid.empty(occupancy), occupancy.active_vertices(), torch.tensor([0.5, -0.3, 0.4])
    grid.log_density[vertices] = occupancy.vertex_positions(vertices) @ slope.to(scene.device) - 1
    origins = torch.randn(40, 3) * 2
    rays = Rays.between(origins, torch.randn(40, 3) - origins * 0.7, 0.1, 1e9)
    rays.packed[:10, 7] = 2.5
    rendered = engine.render(grid, Rays(rays.packed.to(scene.device)), MarchConfig(0.02, 0.0, 0.0))

    t = torch.logspace(-1, 4, 40_000, dtype=torch.float64).minimum(rays.far)
    points = contracted(Rays(rays.packed.double()).at(t))
    lengths = points.diff(dim=1).norm(dim=2)
    optical_depth = (
        (points[:, 1:] @ slope.double() - 1).exp() * lengths * (lengths < 0.01)
    )  # the map jumps between slabs
    scene.assert_close(rendered.opacity, 1 - (-optical_depth.sum(1)).exp(), 5e-3)
    weights = (optical_depth - optical_depth.cumsum(1)).exp() * (1 - (-optical_depth).exp())
    scene.assert_close(rendered.depth[:10], ((weights * t[:, 1:]).sum(1) / weights.sum(1))[:10], 1e-2)
    shrink = 1 / origins.abs().amax(1).clamp_min(1)
    scene.assert_close(grid.density(origins.to(scene.device)), (contracted(origins) @ slope - 1).exp() * shrink)

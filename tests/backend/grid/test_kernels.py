"""The kernels against a dense twin in plain float64 torch, which runs on the CPU whatever they run on."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from nerfsmith.backend.grid.bricks import Layout
from nerfsmith.backend.grid.learning import SEEN_WEIGHT, Gradients, Penalties, Rates, apply_gradients, backpropagate
from nerfsmith.backend.grid.marching import MAX_LOG_THICKNESS, WIDTH, Stride, Tape
from nerfsmith.backend.grid.volume import Volume, regridded
from nerfsmith.backend.hull import Voxels
from nerfsmith.backend.rays import Rays

CELLS, LOW, CELL = (21, 14, 18), np.array([-1.0, -0.7, -0.9]), 0.1
EXACT = Stride(step=0.7, min_weight=0.0, min_transmittance=0.0)
NO_PENALTIES = Penalties(0.0, 0.0, 0.0)
RATES = Rates(density=0.3, features=0.2, decay=0.9, density_epsilon=1e-10, feature_epsilon=1e-8)
CORNERS = torch.tensor(list(itertools.product((0, 1), repeat=3)))


@pytest.fixture
def scene(hardware):
    """Random tables on two speckled clumps with empty blocks between them, and rays from inside and outside."""
    torch.manual_seed(0)
    occupied = torch.rand(CELLS) < 0.7
    occupied[6:16] = False
    occupied[:, 9:, :9] = False
    vertices = [size + 1 for size in CELLS]
    log_density, features = torch.randn(vertices) + 0.5, torch.randn(*vertices, WIDTH - 1)
    volume = Volume.empty(Layout(Voxels(occupied.to(hardware.device), LOW, CELL)))
    rows = volume.layout.used_rows()
    at = ((volume.layout.positions(rows).cpu() - torch.tensor(LOW)) / CELL).round().long().unbind(1)
    volume.log_density[rows] = log_density[at].to(hardware.device)
    volume.features[rows, :-1] = features[at].to(hardware.device)
    origins = torch.randn(200, 3)
    rays = Rays.between(origins, torch.randn(200, 3) * 0.5 - origins, 0.0, 9.0)
    rays.packed[:20, 6:8] = torch.tensor([0.8, 1.3])
    rays.packed[20:26, :8] = torch.tensor([-0.73, -0.31, 0.22, 0, 0, 0, 0, 9])
    rays.packed[20:26, 3:6] = torch.cat([torch.eye(3), -torch.eye(3)])
    return SimpleNamespace(**locals(), offsets=torch.rand(200), device=hardware.device)


def corners_at(scene, points):
    position = (points - torch.tensor(LOW)) / CELL
    cell = position.floor().long()
    inside = ((cell >= 0) & (cell < torch.tensor(CELLS))).all(-1)
    cell = cell * inside[..., None]
    within = (position - cell)[..., None, :].clamp(0, 1)
    shares = torch.where(CORNERS > 0, within, 1 - within).prod(-1)
    return (cell[..., None, :] + CORNERS).unbind(-1), shares, inside & scene.occupied[cell.unbind(-1)]


def twin(scene, log_density, features):
    rays = Rays(scene.rays.packed.double())
    directions = torch.where(rays.directions == 0, 1e-12, rays.directions)
    high = LOW + CELL * (np.array(CELLS) // 4 * 4 + 3)
    entry = torch.minimum(*((torch.tensor(side) - rays.origins) / directions for side in (LOW, high))).amax(1, True)
    step = EXACT.step * CELL / directions.norm(dim=1, keepdim=True)
    t = entry.maximum(rays.near) + (torch.arange(80) + scene.offsets[:, None]) * step
    corners, shares, occupied = corners_at(scene, rays.at(t))
    log_thickness = (shares * log_density[corners]).sum(-1) + np.log(EXACT.step * CELL)
    assert log_thickness.max() < MAX_LOG_THICKNESS
    alpha = 1 - torch.exp(-log_thickness.exp() * (occupied & (t < rays.far)))
    weights = alpha * torch.cat([torch.ones_like(alpha[:, :1]), 1 - alpha[:, :-1]], 1).cumprod(1)
    blended = (weights[..., None] * (shares[..., None] * features[corners]).sum(-2)).sum(1)
    return SimpleNamespace(
        composite=torch.cat([blended, weights.sum(1, True)], 1),
        depth=(weights * t).sum(1),
        weights=weights,
        corners=corners,
        spread=(weights[:, :, None] * weights[:, None] * (t[:, :, None] - t[:, None]).abs()).sum(),
        density_roughness=(weights.detach() * log_density[corners].var(-1, correction=0)).sum(),
        feature_roughness=(weights.detach() * features[corners].var(-2, correction=0).sum(-1)).sum(),
    )


def trace(scene, tape=None, stride=EXACT):
    return scene.volume.trace(Rays(scene.rays.packed.to(scene.device)), scene.offsets.to(scene.device), stride, tape)


def recorded(scene):
    tape = Tape.empty(len(scene.rays), 81, scene.device)
    trace(scene, tape)
    return tape, torch.randn(len(scene.rays), 2 * WIDTH), torch.zeros_like(scene.volume.layout.occupied).byte()


def assert_close(actual, expected, tolerance=2e-4):
    torch.testing.assert_close(actual.cpu().double(), expected.double(), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("records", [False, True], ids=["rendering", "training"])
def test_values_match_plain_torch(scene, records):
    composite, depth = trace(scene, Tape.empty(len(scene.rays), 81, scene.device) if records else None)
    expected = twin(scene, scene.log_density.double(), scene.features.double())
    assert (expected.composite[:, -1] > 0.3).sum() > 50 and (expected.composite[:, -1] == 0).any()
    assert_close(composite[:, :WIDTH], expected.composite)
    assert_close(depth, expected.depth)


@pytest.mark.parametrize("lanes", [1, WIDTH])
def test_gradients_match_autograd(scene, lanes):
    tape, pull, seen = recorded(scene)
    gradients, penalties = Gradients.of(scene.volume), Penalties(0.7, 0.3, 0.2)
    backpropagate(scene.volume, tape, pull.to(scene.device), penalties, RATES, seen, gradients, lanes)

    log_density, features = scene.log_density.double().requires_grad_(), scene.features.double().requires_grad_()
    expected = twin(scene, log_density, features)
    regularisers = 0.7 * expected.spread + 0.3 * expected.density_roughness + 0.2 * expected.feature_roughness
    ((expected.composite * pull[:, :WIDTH]).sum() + regularisers).backward()
    assert_close(gradients.density[scene.rows], log_density.grad[scene.at])
    assert_close(gradients.features[scene.rows, :-1], features.grad[scene.at])
    assert not gradients.features[:, -1].any()

    heavy = torch.zeros_like(log_density, dtype=torch.bool)
    heavy[tuple(axis[..., 0][expected.weights > SEEN_WEIGHT] for axis in expected.corners)] = True
    assert torch.equal(seen[scene.rows].cpu().bool(), heavy[scene.at])


def test_a_sweep_takes_one_rmsprop_step_where_there_is_a_gradient(scene):
    volume, gradients = scene.volume, Gradients.of(scene.volume)
    tape, pull, seen = recorded(scene)
    backpropagate(volume, tape, pull.to(scene.device), NO_PENALTIES, RATES, seen, gradients)
    volume.density_moments.fill_(0.01)
    volume.features[:, -1] = 0.02
    touched, by_density, by_features = (
        gradients.density.cpu() != 0,
        gradients.density.cpu().clone(),
        gradients.features[:, :-1].cpu().clone(),
    )
    density_moments = torch.where(touched, 0.9 * 0.01 + by_density**2, 0.01)
    feature_moments = torch.where(touched, 0.9 * 0.02 + by_features.square().mean(1), 0.02)[:, None]
    log_density = volume.log_density.cpu() - 0.3 * by_density / density_moments.sqrt()
    features = volume.features[:, :-1].cpu() - 0.2 * by_features / feature_moments.sqrt()
    apply_gradients(volume, gradients, RATES)
    assert_close(volume.log_density, log_density)
    assert_close(volume.density_moments, density_moments)
    assert_close(volume.features, torch.cat([features, feature_moments], 1))
    assert not gradients.density.any() and not gradients.features.any()


def test_stepping_in_place_follows_the_accumulated_gradient(scene):
    if scene.hardware.is_gpu:
        pytest.skip("a GPU never steps in place")
    scene.rays, scene.offsets = scene.rays[:60], scene.offsets[:60]  # one thread's block, so nothing races
    volume, gradients = scene.volume, Gradients.of(scene.volume)
    tape, pull, seen = recorded(scene)
    backpropagate(volume, tape, pull, NO_PENALTIES, RATES, seen, gradients)
    log_density, features = volume.log_density.clone(), volume.features.clone()
    # An epsilon that drowns the moments makes RMSProp plain gradient descent, where the order of steps is no matter.
    backpropagate(volume, tape, pull, NO_PENALTIES, Rates(1e4, 1e4, 0.9, 1e8, 1e8), seen, None)
    assert_close(log_density - volume.log_density, gradients.density)
    assert_close((features - volume.features)[:, :-1], gradients.features[:, :-1])
    assert torch.equal(volume.features[:, -1] > 0, gradients.features.any(1))


def test_many_threads_at_one_vertex_lose_no_gradient(scene):
    copies = 20_000 if scene.hardware.arch == "cuda" else 2000
    sums = []
    for count in (1, copies):
        scene.rays, scene.offsets = scene.rays[torch.full((count,), 20 if count == 1 else 0)], torch.full((count,), 0.5)
        tape, pull, seen = recorded(scene)
        sums.append(Gradients.of(scene.volume))
        backpropagate(scene.volume, tape, torch.ones_like(pull).to(scene.device), NO_PENALTIES, RATES, seen, sums[-1])
    assert sums[0].density.abs().max() > 0.01
    assert_close(sums[1].density / copies, sums[0].density.cpu())
    assert_close(sums[1].features / copies, sums[0].features.cpu())


def test_uniform_fog_follows_beers_law(hardware):
    volume = Volume.empty(Layout(Voxels(torch.ones(CELLS, dtype=torch.bool, device=hardware.device), LOW, CELL)))
    volume.log_density.fill_(np.log(0.8))
    rays = Rays(torch.tensor([[-3.0, 0.01, 0.01, 2, 0, 0, 0, 99, 1, 0, 0]], device=hardware.device))
    composite, _ = volume.trace(rays, torch.full((1,), 0.5, device=hardware.device), EXACT)
    assert composite[0, WIDTH - 1].item() == pytest.approx(1 - np.exp(-0.8 * CELLS[0] * CELL), abs=1e-4)


def test_no_ray_leads_out_of_bounds_or_overruns_its_tape(scene):
    awkward = torch.tensor([0.0, 1e-30, -1.0, 0.3, 1e9, -3e38, float("inf"), float("nan")])
    scene.rays = Rays(torch.cat([scene.rays.packed, awkward[torch.randint(len(awkward), (3000, 11))]]))
    scene.offsets = torch.rand(len(scene.rays))
    tape = Tape.empty(len(scene.rays), 3, scene.device)
    trace(scene, tape)
    assert tape.counts.min() == 0 and tape.counts.max() == 3
    rows = tape.rows.view(-1, 3, 8)[torch.arange(3, device=scene.device) < tape.counts[:, None]]
    assert rows.min() >= 0 and rows.max() < scene.volume.layout.rows


def test_density_at_points_is_trilinear_and_zero_in_empty_space(scene):
    points = torch.rand(3000, 3) * 2.6 - 1.3
    corners, shares, occupied = corners_at(scene, points.double())
    expected = (shares * scene.log_density[corners]).sum(-1).exp() * occupied
    assert_close(scene.volume.density(points.to(scene.device)), expected)


def test_halving_the_cells_keeps_the_field(scene):
    finer = scene.volume.resampled(Layout(regridded(scene.volume.layout.voxels, CELL / 2)))
    points = (torch.rand(3000, 3) * 2.6 - 1.3).to(scene.device)
    assert_close(finer.density(points), scene.volume.density(points).cpu())


def test_pruning_keeps_the_neighbours_of_seen_cells_and_survives_saving(scene):
    layout = scene.volume.layout
    seen = torch.zeros_like(layout.occupied)
    seen[scene.rows.cpu()[(torch.stack(scene.at, 1) == torch.tensor([3, 4, 4])).all(1)]] = True
    layout.keep_cells_beside(seen)
    expected = torch.zeros_like(scene.occupied)
    expected[2:5, 3:6, 3:6] = scene.occupied[2:5, 3:6, 3:6]
    assert torch.equal(layout.voxels.occupied.cpu(), expected)

    before = trace(scene)[0]
    scene.volume = Volume.restore({name: value.cpu() for name, value in scene.volume.state(True).items()}, scene.device)
    assert before[:, WIDTH - 1].any()
    assert torch.equal(trace(scene)[0], before)

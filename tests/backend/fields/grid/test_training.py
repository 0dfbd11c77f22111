"""Both engines' training against autograd."""

from dataclasses import replace

import pytest
import torch

from nerfsmith.backend.core.field import Batch
from nerfsmith.backend.core.rays import Rays
from nerfsmith.backend.fields.grid.colour_mlp import shader_state
from nerfsmith.backend.fields.grid.engine import Step
from nerfsmith.backend.fields.grid.gpu_engine import BatchByBatch, Gradients, apply_gradients
from nerfsmith.backend.fields.grid.updates import Penalties, Rates

PENALTIES = Penalties(spread=0.7, density_roughness=0.3, feature_roughness=0.2, nearness=0.4, clearance=0.9)
RATES = Rates(density=0.3, features=0.2, decay=0.9, density_epsilon=1e-10, feature_epsilon=1e-8)
BACKGROUND, ALPHA_WEIGHT = (0.9, 0.2, 0.5), 0.6


def random_batch(grid, rays):
    targets = torch.rand(len(rays), 4)
    targets[::3, 3] = -1
    tensors = (tensor.to(grid.device) for tensor in (rays.packed, targets, torch.rand(len(rays)) + 0.5))
    packed, targets, importance = tensors
    return Batch(Rays(packed), targets, importance, True, BACKGROUND, torch.zeros_like(importance))


def accumulate(grid, batch, offsets, into):
    """With the GPU's engine, on any device. Returns the errors and the shader's gradient."""
    engine, step = BatchByBatch(grid.shader, mixed=False), Step(grid.STRIDE, ALPHA_WEIGHT, PENALTIES, RATES, 0.0)
    return engine.accumulate(grid.volume, batch, offsets.to(grid.device), step, into), engine.shader.grad


def step_in_place(grid, batch, offsets, into):
    """An epsilon that drowns the moments makes RMSProp gradient descent, and at so low a rate order is no matter."""
    if grid.hardware.is_gpu:
        pytest.skip("a GPU never steps in place")
    volume, rates = grid.volume, Rates(10, 10, 0.9, 1e8, 1e8)
    log_density, features = volume.log_density.clone(), volume.features.clone()
    errors = grid.engine.learn(volume, batch, offsets, Step(grid.STRIDE, ALPHA_WEIGHT, PENALTIES, rates, 0.0))
    into.density.copy_((log_density - volume.log_density) * 1e3)
    into.features[:, :-1] = (features - volume.features)[:, :-1] * 1e3
    assert (volume.features[into.features.any(1), -1] > 0).all()
    return errors, grid.engine.gradient


@pytest.mark.parametrize(("learn", "tolerance"), [(accumulate, 3e-4), (step_in_place, 5e-3)])
def test_errors_and_gradients_match_autograd(grid, learn, tolerance):
    batch, offsets, gradients = random_batch(grid, grid.rays), torch.rand(200), Gradients.of(grid.volume)
    log_density, features = grid.log_density.double().requires_grad_(), grid.features.double().requires_grad_()
    twin, targets = grid.twin(offsets, log_density, features), batch.targets.cpu()
    batch.importance[twin["kinked"]] = 0
    assert twin["kinked"].sum() < 40
    found_errors, shader_gradient = learn(grid, batch, offsets, gradients)

    errors = (twin["colour"] + (1 - twin["opacity"][:, None]) * torch.tensor(BACKGROUND) - targets[:, :3]).square()
    alpha_errors = (twin["opacity"] - targets[:, 3]).square() * (targets[:, 3] >= 0)
    loss = ((errors.sum(1) + ALPHA_WEIGHT * alpha_errors) * batch.importance.cpu()).sum()
    loss = loss + 0.4 * (twin["weights"] * (1 - twin["t"] / 0.9).clamp_min(0)).sum()
    (loss + 0.7 * twin["spread"] + 0.3 * twin["density_roughness"] + 0.2 * twin["feature_roughness"]).backward()
    grid.assert_close(found_errors, errors.mean(1), tolerance)
    grid.assert_close(batch.depths, twin["depth"], 5e-3)
    grid.assert_close(gradients.density[grid.rows], log_density.grad[grid.at], tolerance)
    grid.assert_close(gradients.features[grid.rows, :-1], features.grad[grid.at], tolerance)
    assert not gradients.features[:, -1].any()
    for name, gradient in shader_state(shader_gradient).items():
        assert gradient.abs().max() > 0.01
        grid.assert_close(gradient, grid.layers.get_parameter(name).grad, tolerance)
    usage = torch.zeros_like(log_density).index_put_(twin["nearest"], twin["weights"].detach(), accumulate=True)
    grid.assert_close(grid.volume.usage[grid.rows], usage[grid.at], tolerance)


def test_a_sweep_takes_one_rmsprop_step_where_there_is_a_gradient(grid):
    volume, gradients = grid.volume, Gradients.of(grid.volume)
    accumulate(grid, random_batch(grid, grid.rays), torch.rand(200), gradients)
    volume.density_moments.fill_(0.01)
    volume.features[:, -1] = 0.02
    by_density, by_features = gradients.density.cpu().clone(), gradients.features[:, :-1].cpu().clone()
    density_moments = torch.where(by_density != 0, 0.9 * 0.01 + by_density**2, 0.01)
    feature_moments = torch.where(by_density != 0, 0.9 * 0.02 + by_features.square().mean(1), 0.02)[:, None]
    log_density = volume.log_density.cpu() - 0.3 * by_density / density_moments.sqrt()
    features = volume.features[:, :-1].cpu() - 0.2 * by_features / feature_moments.sqrt()
    apply_gradients(volume, gradients, RATES)
    grid.assert_close(volume.log_density, log_density)
    grid.assert_close(volume.density_moments, density_moments)
    grid.assert_close(volume.features, torch.cat([features, feature_moments], 1))
    assert not gradients.density.any() and not gradients.features.any()


def test_many_threads_at_one_vertex_lose_no_gradient(grid):
    copies, batch, sums = 20_000 if grid.hardware.arch == "cuda" else 2000, random_batch(grid, grid.rays), []
    for count in (1, copies):
        same = torch.full((count,), 20, device=grid.device)
        parts = {name: getattr(batch, name)[same] for name in ("rays", "targets", "importance", "depths")}
        sums.append(Gradients.of(grid.volume))
        accumulate(grid, replace(batch, **parts), torch.full((count,), 0.5), sums[-1])
    assert sums[0].density.abs().max() > 0.01
    grid.assert_close(sums[1].density / copies, sums[0].density)
    grid.assert_close(sums[1].features / copies, sums[0].features)


@pytest.mark.parametrize("contracted", [0, 1])
def test_no_ray_leads_out_of_bounds(grid, contracted):
    """The kernels run with bounds checks, on every mix of awkward numbers."""
    awkward = torch.tensor([0.0, 1e-30, -1.0, 1.0, 0.3, 1e9, -3e38, float("inf"), float("nan")])
    rays = Rays(torch.cat([grid.rays.packed, awkward[torch.randint(len(awkward), (3000, 11))]]))
    grid.volume.layout.index = replace(grid.volume.layout.index, contracted=contracted)
    batch, step = random_batch(grid, rays), Step(grid.STRIDE, ALPHA_WEIGHT, PENALTIES, RATES, 0.0)
    assert grid.engine.draw(grid.volume, batch.rays, grid.STRIDE).opacity[:200].isfinite().all()
    accumulate(grid, batch, torch.rand(len(rays)), Gradients.of(grid.volume))
    grid.engine.learn(grid.volume, batch, torch.rand(len(rays)).to(grid.device), step)
    assert len(grid.volume.density(batch.rays.origins)) == len(rays)

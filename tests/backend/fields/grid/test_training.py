"""The kernels' training steps, against the torch engine's autograd."""

from dataclasses import replace

import pytest
import torch

from nerfsmith.backend.config.grid import GridConfig, LossWeights
from nerfsmith.backend.core.rays import Rays
from nerfsmith.backend.data.pixel_samplers import Batch
from nerfsmith.backend.fields.grid.colour_mlp import mlp_layers, mlp_state
from nerfsmith.backend.fields.grid.engine import RmsProp, StepConfig
from nerfsmith.backend.fields.grid.gpu_engine import GpuEngine, GridGradients, apply_gradients
from nerfsmith.backend.fields.grid.marching import MarchConfig

LOSSES = LossWeights(0.6, 0.7, density_smoothness=0.3, feature_smoothness=0.2, near_camera=0.4, near_camera_range=0.9)
RMSPROP = RmsProp(density_lr=0.3, feature_lr=0.2, decay=0.9, density_epsilon=1e-10, feature_epsilon=1e-8)
EVERY_SAMPLE = StepConfig(MarchConfig(0.7, min_weight=0.0, min_transmittance=0.0), 95, LOSSES, RMSPROP, mlp_lr=0.0)
WITH_LIMITS = replace(EVERY_SAMPLE, march=MarchConfig(0.7, min_weight=0.03, min_transmittance=0.3), max_samples=6)


def random_batch(rays, device):
    targets, weights = torch.rand(len(rays), 4), torch.rand(len(rays)) + 0.5
    targets[::3, 3] = -1
    batch = Batch(rays, torch.zeros(len(rays)), targets, weights, torch.zeros(len(rays)), (0.9, 0.2, 0.5), True)
    return converted(batch, device)


def converted(batch, *how):
    names = "targets", "importance_weights", "hit_depths"
    tensors = {name: getattr(batch, name).to(*how, copy=True) for name in names}
    return replace(batch, rays=Rays(batch.rays.packed.to(*how)), **tensors)


def near_a_kink(mlp, hidden):
    """Rounding decides on which side of a ReLU these rays fall, so their gradients cannot be compared."""
    kinked = torch.zeros(len(hidden), dtype=torch.bool)
    for number, (weight, bias) in enumerate(mlp_layers(mlp)[:2]):
        hidden = torch.nn.functional.linear(hidden.relu() if number else hidden, weight, bias)
        kinked |= (hidden.abs() < 1e-4).any(1)
    return kinked


def accumulate(scene, batch, jitter, step, out):
    """Use the GPU's engine, on any device. Returns the errors and the MLP's gradient."""
    engine = GpuEngine(scene.mlp, GridConfig(), mixed_precision=False)
    return engine.accumulate_gradients(scene.grid, batch, jitter.to(scene.device), step, out), engine.mlp.grad


def step_in_place(scene, batch, jitter, step, out):
    """With an epsilon that drowns the moments, RMSProp is gradient descent. At so low a rate, order does not matter."""
    if scene.hardware.is_gpu:
        pytest.skip("a GPU never steps in place")
    grid = scene.grid
    log_density, features = grid.log_density.clone(), grid.features.clone()
    errors = scene.engine.train_step(grid, batch, jitter, replace(step, rmsprop=RmsProp(10, 10, 0.9, 1e8, 1e8)))
    out.log_density.copy_((log_density - grid.log_density) * 1e3)
    out.features[:, :-1] = (features - grid.features)[:, :-1] * 1e3
    assert (grid.features[out.features.any(1), -1] > 0).all()
    return errors, scene.engine.mlp_grad


@pytest.mark.parametrize("step", [EVERY_SAMPLE, WITH_LIMITS], ids=["every sample", "with limits"])
@pytest.mark.parametrize(("learn", "tolerance"), [(accumulate, 3e-4), (step_in_place, 5e-3)])
def test_errors_and_gradients_match_autograd(any_scene, learn, tolerance, step):
    scene, batch, jitter = any_scene, random_batch(any_scene.rays, any_scene.device), torch.rand(200)

    def by_autograd():
        return scene.reference.gradients(
            scene.reference_grid, converted(batch, "cpu", torch.float64), jitter.double(), step
        )

    kinked = near_a_kink(scene.reference.mlp, by_autograd()[0].mlp_inputs)
    assert kinked.sum() < 40
    batch.importance_weights[kinked] = 0
    result, errors, expected = by_autograd()
    found = GridGradients.zeros_like(scene.grid)
    found_errors, mlp_grad = learn(scene, batch, jitter, step, found)

    scene.assert_close(found_errors, errors, tolerance)
    scene.assert_close(batch.hit_depths, result.depth, 5e-3)
    assert min(expected.log_density.abs().max(), expected.features.abs().max()) > 0.05
    for table, sparse in ((found.log_density, expected.log_density), (found.features[:, :-1], expected.features)):
        scene.assert_close(table, sparse.new_zeros(table.shape).index_copy(0, expected.vertices, sparse), tolerance)
    assert not found.features[:, -1].any()
    for name, gradient in mlp_state(mlp_grad).items():
        assert gradient.abs().max() > 0.01
        scene.assert_close(gradient, mlp_state(expected.mlp)[name], tolerance)
    scene.reference.train_step(scene.reference_grid, converted(batch, "cpu", torch.float64), jitter.double(), step)
    assert scene.reference_grid.accumulated_weight.sum() > 20
    scene.assert_close(scene.grid.accumulated_weight, scene.reference_grid.accumulated_weight, tolerance)


def test_the_torch_engine_takes_the_step_that_the_gpu_engine_does(scene):
    batch, jitter, step = random_batch(scene.rays, scene.device), torch.rand(200), replace(WITH_LIMITS, mlp_lr=1e-2)
    result = scene.reference.gradients(
        scene.reference_grid, converted(batch, "cpu", torch.float64), jitter.double(), step
    )[0]
    batch.importance_weights[near_a_kink(scene.reference.mlp, result.mlp_inputs)] = 0
    before = scene.reference_grid.log_density.clone(), scene.reference.mlp.clone()
    for grid in (scene.grid, scene.reference_grid):
        grid.density_moments[:], grid.features[:, -1] = 0.01, 0.02
    GpuEngine(scene.mlp, GridConfig(), False).train_step(scene.grid, batch, jitter.to(scene.device), step)
    scene.reference.train_step(scene.reference_grid, converted(batch, "cpu", torch.float64), jitter.double(), step)
    assert (scene.reference_grid.log_density - before[0]).abs().max() > 0.1
    assert (scene.reference.mlp - before[1]).abs().max() > 0.009
    for name in ("log_density", "density_moments", "features"):
        scene.assert_close(getattr(scene.grid, name), getattr(scene.reference_grid, name))
    scene.assert_close(scene.mlp, scene.reference.mlp)


def test_applying_gradients_takes_one_rmsprop_step_where_there_is_one(scene):
    grid, gradients = scene.grid, GridGradients.zeros_like(scene.grid)
    accumulate(scene, random_batch(scene.rays, scene.device), torch.rand(200), EVERY_SAMPLE, gradients)
    grid.density_moments.fill_(0.01)
    grid.features[:, -1] = 0.02
    grad_density, grad_features = gradients.log_density.cpu().clone(), gradients.features[:, :-1].cpu().clone()
    density_moments = torch.where(grad_density != 0, 0.9 * 0.01 + grad_density**2, 0.01)
    feature_moments = torch.where(grad_density != 0, 0.9 * 0.02 + grad_features.square().mean(1), 0.02)[:, None]
    log_density = grid.log_density.cpu() - 0.3 * grad_density / density_moments.sqrt()
    features = grid.features[:, :-1].cpu() - 0.2 * grad_features / feature_moments.sqrt()
    apply_gradients(grid, gradients, RMSPROP)
    scene.assert_close(grid.log_density, log_density)
    scene.assert_close(grid.density_moments, density_moments)
    scene.assert_close(grid.features, torch.cat([features, feature_moments], 1))
    assert not gradients.log_density.any() and not gradients.features.any()


def test_many_threads_at_one_vertex_lose_no_gradient(scene):
    copies, batch, sums = 20_000 if scene.hardware.arch == "cuda" else 2000, random_batch(scene.rays, scene.device), []
    for count in (1, copies):
        sums.append(GridGradients.zeros_like(scene.grid))
        accumulate(scene, batch[torch.full((count,), 20)], torch.full((count,), 0.5), EVERY_SAMPLE, sums[-1])
    assert sums[0].log_density.abs().max() > 0.01
    scene.assert_close(sums[1].log_density / copies, sums[0].log_density)
    scene.assert_close(sums[1].features / copies, sums[0].features)


def test_no_ray_leads_out_of_bounds(any_scene):
    """The kernels run with bounds checks, on every mix of awkward numbers."""
    scene, awkward = any_scene, torch.tensor([0.0, 1e-30, -1.0, 1.0, 0.3, 1e9, -3e38, float("inf"), float("nan")])
    rays = Rays(torch.cat([scene.rays.packed, awkward[torch.randint(len(awkward), (3000, 11))]]))
    batch = random_batch(rays, scene.device)
    assert scene.engine.render(scene.grid, batch.rays, scene.MARCH).opacity[:200].isfinite().all()
    accumulate(scene, batch, torch.rand(len(rays)), EVERY_SAMPLE, GridGradients.zeros_like(scene.grid))
    scene.engine.train_step(scene.grid, batch, torch.rand(len(rays)).to(scene.device), EVERY_SAMPLE)
    assert len(scene.grid.density(batch.rays.origins)) == len(rays)

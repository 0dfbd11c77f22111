"""The torch engine is the kernels' reference, so it is held to answers that share none of its code."""

import numpy as np
import pytest
import torch
from scipy.special import sph_harm_y

import nerfsmith
from nerfsmith.backend.core.rays import Rays
from nerfsmith.backend.fields.grid.losses import distortion_loss, smoothness_loss
from nerfsmith.backend.fields.grid.torch_engine import encode_viewdirs


def test_it_renders_as_a_sum_over_dense_arrays_does(scene):
    rays = Rays(scene.rays.packed.double())
    directions = torch.where(rays.directions == 0, 1e-12, rays.directions)
    sides = scene.low, scene.low + scene.voxel_size * (np.array(scene.SHAPE) // 4 * 4 + 3)
    entry = torch.minimum(*((torch.tensor(side) - rays.origins) / directions for side in sides)).amax(1, True)
    step = scene.MARCH.step_size * scene.voxel_size
    t = entry.maximum(rays.near) + (torch.arange(80) + 0.5) * step / directions.norm(dim=1, keepdim=True)
    corners, trilinear, occupied = scene.dense_corners(rays.at(t))
    optical_depth = (trilinear * scene.log_density[corners]).sum(-1).exp() * step * (occupied & (t < rays.far))
    weights = (optical_depth - optical_depth.cumsum(1)).exp() * (1 - (-optical_depth).exp())
    composite = (weights[..., None] * (trilinear[..., None] * scene.features[corners]).sum(-2)).sum(1)
    opacity = weights.sum(1, True)
    first, second, last = scene.layers.double()
    logits = last(second(first(torch.cat([composite, opacity, encode_viewdirs(rays.viewdirs)], 1)).relu()).relu())

    rendered = scene.reference.render(scene.reference_grid, rays, scene.MARCH)
    assert (opacity > 0.3).sum() > 50 and (opacity == 0).any()
    scene.assert_close(rendered.colour, (composite[:, :3] + logits).sigmoid() * opacity, 1e-6)
    scene.assert_close(rendered.opacity, opacity[:, 0], 1e-6)
    scene.assert_close(rendered.depth, (weights * t).sum(1) / opacity[:, 0].clamp_min(1e-10), 1e-6)


def test_the_viewdirs_encoding_spans_the_spherical_harmonics_up_to_degree_3():
    viewdirs = torch.nn.functional.normalize(torch.randn(200, 3, generator=torch.Generator().manual_seed(0)).double())
    polar, azimuth = viewdirs[:, 2].acos().numpy(), viewdirs[:, 1].atan2(viewdirs[:, 0]).numpy()
    harmonics = np.stack([sph_harm_y(n, m, polar, azimuth) for n in range(4) for m in range(-n, n + 1)], 1)
    encoded = encode_viewdirs(viewdirs).numpy()
    np.testing.assert_allclose(encoded @ np.linalg.lstsq(encoded, harmonics, rcond=None)[0], harmonics, atol=1e-9)


def test_the_distortion_loss_is_the_sum_over_pairs_of_samples():
    weights, distances = torch.rand(5, 9).double(), torch.rand(5, 9).double().sort(1).values
    weights[0, 6:], distances[0, 6:] = 0, 0  # padding
    pairs = weights[:, :, None] * weights[:, None] * (distances[:, :, None] - distances[:, None]).abs()
    torch.testing.assert_close(distortion_loss(weights, distances), pairs.sum())


def test_the_smoothness_loss_is_a_weighted_variance_that_leaves_the_weights_alone():
    weights, values = torch.tensor([0.5], requires_grad=True), torch.arange(8.0).view(1, 8, 1).requires_grad_()
    loss = smoothness_loss(weights, torch.full((1, 8), 1 / 8), values)
    loss.backward()
    assert loss.item() == pytest.approx(0.5 * np.var(range(8))) and weights.grad is None


def test_a_run_trains_resumes_and_renders_with_it(balls_dataset, tmp_path):
    options = {"grid": nerfsmith.GridConfig(engine="torch"), "device": "cpu", "quiet": True}
    nerfsmith.train(balls_dataset, tmp_path, steps=120, **options)
    assert nerfsmith.train(balls_dataset, tmp_path, steps=125, resume=True, **options)["steps"] == 125
    assert nerfsmith.evaluate(tmp_path, device="cpu", quiet=True)["psnr"] > 28

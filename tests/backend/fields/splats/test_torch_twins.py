"""The torch twins, which the kernels are held to, against answers that share no code with them."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from scipy.special import sph_harm_y

from nerfsmith.backend.fields.splats.gaussians import PIXEL_VARIANCE, Gaussians, rotation_matrix
from nerfsmith.backend.fields.splats.harmonics import DC, sh_basis
from nerfsmith.backend.fields.splats.photometric_loss import LossConfig, torch_loss
from nerfsmith.backend.fields.splats.torch_rasteriser import rasterise
from nerfsmith.datasets.cameras import Camera

CAMERA = Camera(np.eye(4), 24, 20, 30.0, 30.0, 12.5, 9.5)  # at the origin, looking down -z at a pixel's centre


def make_gaussians(positions, scales, rotations, opacities, colours):
    harmonics = np.zeros((len(positions), 16, 3))
    harmonics[:, 0] = (np.array(colours) - 0.5) * 2 * math.sqrt(math.pi)
    return Gaussians(
        *(torch.tensor(np.array(each, float)) for each in (positions, scales, rotations, opacities, harmonics))
    )


def alphas_of(centre, covariance, opacity):
    blurred = covariance + PIXEL_VARIANCE * np.eye(2)
    offsets = np.stack(np.meshgrid(np.arange(24), np.arange(20)), 2) + 0.5 - centre
    peak = opacity * math.sqrt(np.linalg.det(covariance) / np.linalg.det(blurred))
    alphas = peak * np.exp(-0.5 * np.einsum("yxi,ij,yxj->yx", offsets, np.linalg.inv(blurred), offsets))
    return np.where(alphas < 1 / 255, 0, alphas)


def test_a_gaussian_on_the_axis_is_its_own_ellipse():
    angle, colour = 0.5, [0.9, 0.4, 0.1]
    turn = [math.cos(angle / 2), 0, 0, math.sin(angle / 2)]
    rendered = rasterise(make_gaussians([[0, 0, -3]], [[0.4, 0.1, 0.7]], [turn], [0.8], [colour]), CAMERA)
    # It is turned anticlockwise, and the image's y runs down. At this depth, a unit is 10 pixels.
    long, short = np.array([math.cos(angle), -math.sin(angle)]), np.array([math.sin(angle), math.cos(angle)])
    alphas = alphas_of([12.5, 9.5], 16 * np.outer(long, long) + np.outer(short, short), 0.8)
    np.testing.assert_allclose(rendered.opacity, alphas, atol=1e-7)
    np.testing.assert_allclose(rendered.colour, alphas[..., None] * colour, atol=1e-7)
    np.testing.assert_allclose(rendered.depth, 3 * (alphas > 0), atol=1e-7)


def test_a_round_gaussian_off_the_axis_is_stretched_away_from_it():
    rendered = rasterise(make_gaussians([[0.6, 0.3, -3]], [[0.2] * 3], [[1, 0, 0, 0]], [0.7], [[1, 1, 1]]), CAMERA)
    slope = np.array([0.2, -0.1])
    np.testing.assert_allclose(
        rendered.opacity, alphas_of([18.5, 6.5], 4 * (np.eye(2) + np.outer(slope, slope)), 0.7), atol=1e-7
    )


@pytest.mark.parametrize(("linear_light", "half"), [(False, 0.5), (True, 0.214041)])
def test_the_nearer_gaussian_covers_the_further_and_one_behind_is_not_drawn(linear_light, half):
    positions, colours = [[0, 0, -4], [0, 0, 1], [0, 0, -2]], [[0, 0, 1], [0, 1, 0], [0.5, -0.3, 0]]
    gaussians = make_gaussians(positions, [[50.0] * 3] * 3, [[1, 0, 0, 0]] * 3, [0.5, 0.9, 0.6], colours)
    rendered = rasterise(gaussians, CAMERA, linear_light=linear_light)
    np.testing.assert_allclose(rendered.colour[9, 12], [0.6 * half, 0, 0.2], atol=1e-5)
    assert (rendered.opacity[9, 12], rendered.depth[9, 12]) == pytest.approx((0.8, 2), abs=1e-5)


def test_the_depth_is_where_a_ray_meets_the_disc_that_makes_it_half_opaque():
    tilt = [math.cos(0.3), 0, math.sin(0.3), 0]  # 0.6 radians about y, so that the right side is further away
    positions, scales = [[0, 0, -2], [0, 0, -3], [0, 0, -5]], [[50.0, 50, 1e-3]] * 3
    gaussians = make_gaussians(positions, scales, [tilt] * 3, [0.3, 0.4, 0.9], [[1, 1, 1]] * 3)
    depth = rasterise(gaussians, replace(CAMERA, focal_x=10.0, focal_y=10.0, orthographic=True)).depth
    np.testing.assert_allclose(depth, np.tile(3 + math.tan(0.6) * (np.arange(24) - 12) / 10, (20, 1)), atol=1e-4)


def test_the_harmonics_are_scipys_with_the_condon_shortley_phase():
    polar, azimuth = np.random.default_rng(0).uniform(0, [np.pi, 2 * np.pi], (40, 2)).T
    directions = np.sin(polar) * np.cos(azimuth), np.sin(polar) * np.sin(azimuth), np.cos(polar)
    expected = []
    for degree in range(4):
        for order in range(-degree, degree + 1):
            harmonic = sph_harm_y(degree, abs(order), polar, azimuth)
            expected.append((harmonic.imag if order < 0 else harmonic.real) * (math.sqrt(2) if order else 1))
    np.testing.assert_allclose([np.full(40, DC), *sh_basis(*directions)], expected, atol=1e-12)


def test_the_harmonics_take_the_direction_from_the_camera():
    gaussians = make_gaussians([[0, 0, -3]], [[50.0] * 3], [[1, 0, 0, 0]], [0.5], [[0.5] * 3])
    gaussians.harmonics[0, 2, 1] = 1  # the harmonic that is proportional to z, in green
    green = 0.5 - math.sqrt(3 / 4 / math.pi)
    np.testing.assert_allclose(rasterise(gaussians, CAMERA).colour[9, 12], [0.25, 0.5 * green, 0.25], atol=1e-5)


def test_a_quaternions_matrix_is_scipys():
    x, y, z, w = Rotation.from_rotvec([0.4, -1.1, 0.7]).as_quat()
    np.testing.assert_allclose(rotation_matrix(w, x, y, z), Rotation.from_quat([x, y, z, w]).as_matrix(), atol=1e-12)


def test_the_loss_sums_hubers_and_each_windows_dissimilarity(settings):
    random = np.random.default_rng(0)
    target = random.random((16, 24, 3))
    rendered = 0.8 * target + random.normal(0, 0.1, target.shape)
    errors, dissimilarity = np.abs(rendered - target), 0.0
    huber = np.where(errors < 0.1, errors**2 / 0.2, errors - 0.05).sum()
    for row, column, channel in np.ndindex(2, 3, 3):
        x, y = (each[8 * row :, 8 * column :, channel][:8, :8].ravel() for each in (rendered, target))
        numerator = (2 * x.mean() * y.mean() + 1e-4) * (2 * np.cov(x, y, bias=True)[0, 1] + 9e-4)
        dissimilarity += 1 - numerator / ((x.mean() ** 2 + y.mean() ** 2 + 1e-4) * (x.var() + y.var() + 9e-4))
    config = settings(LossConfig, ssim_weight=0.3, huber_width=0.1)
    loss = torch_loss(torch.tensor(rendered), torch.tensor(target), config)
    assert loss == pytest.approx(0.7 * huber + 0.3 * 64 * dissimilarity)

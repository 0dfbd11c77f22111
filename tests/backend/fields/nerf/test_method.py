"""The paper's mathematics, checked against closed forms and a plain implementation of the network."""

import math

import pytest
import torch

from nerfsmith.backend.fields.nerf.compositing import weights_from_density
from nerfsmith.backend.fields.nerf.intervals import RayIntervals
from nerfsmith.backend.fields.nerf.networks import RadianceNetwork, encode
from nerfsmith.backend.fields.nerf.recipes import Recipe
from nerfsmith.backend.fields.nerf.sampling import even_in_disparity, hierarchical_samples, stratified_samples


def test_the_encoding_is_the_input_then_sines_and_cosines_by_octave():
    x = [0.1, -0.7, 1.3]
    expected = x + [f(2**octave * value) for octave in range(4) for f in (math.sin, math.cos) for value in x]
    assert encode(torch.tensor(x), 4).tolist() == pytest.approx(expected, abs=1e-6)


def test_the_network_is_the_papers_despite_its_folding_and_padding():
    torch.manual_seed(0)
    network = RadianceNetwork(Recipe(), torch.Generator()).double()
    assert sum(parameter.numel() for parameter in network.parameters()) == 595_844
    for parameter in network.parameters():
        parameter.data += 0.03 * torch.randn_like(parameter)
    points = torch.randn(5, 7, 3).double()
    viewdirs = torch.nn.functional.normalize(torch.randn(5, 3).double())

    hidden = position = encode(points, 10)
    for number, layer in enumerate(network.trunk):
        hidden = layer(hidden).relu()
        if number == 4:
            hidden = torch.cat([position, hidden], -1)
    joined = torch.cat([network.feature(hidden), encode(viewdirs, 4)[:, None].expand(5, 7, 27)], -1)
    expected = network.density(hidden)[..., 0], network.colour(network.view(joined).relu()).sigmoid()

    actual = network(points, viewdirs)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(network.raw_density(points[0]), expected[0][0])
    torch.testing.assert_close(
        *(
            torch.autograd.grad(d.square().sum() + c.square().sum(), list(network.parameters()))
            for d, c in (actual, expected)
        )
    )


def test_uniform_fog_follows_beers_law():
    weights = weights_from_density(torch.full((1, 50), 0.7), torch.full((1, 50), 0.04))
    assert weights.cumsum(1)[0].tolist() == pytest.approx(
        [1 - math.exp(-0.7 * 0.04 * n) for n in range(1, 51)], abs=1e-6
    )


def test_empty_and_solid_rays_give_finite_weights_and_gradients():
    density = torch.tensor([[0.0, 0.0, 0.0], [0.0, 1e9, 1e9], [0.0, 0.0, 1e-3]], requires_grad=True)
    weights = weights_from_density(density, torch.tensor([0.1, 0.1, 1e10]))
    assert weights.tolist() == [[0, 0, 0], [0, 1, 0], [0, 0, 1]]
    assert torch.autograd.grad(weights.square().sum(), density)[0].isfinite().all()


def test_coarse_samples_are_even_and_jitter_between_midpoints():
    length, extremes = torch.full((2, 1), 4.0), torch.tensor([[0.0], [1.0]])
    assert stratified_samples(length, 5, None)[0].tolist() == [0, 1, 2, 3, 4]
    assert stratified_samples(length, 5, extremes).tolist() == [[0, 0.5, 1.5, 2.5, 3.5], [0.5, 1.5, 2.5, 3.5, 4]]


def test_the_papers_text_draws_once_in_each_even_bin():
    length, extremes = torch.full((2, 1), 4.0), torch.tensor([[0.0], [1.0]])
    assert stratified_samples(length, 4, extremes, in_bins=True).tolist() == [[0, 1, 2, 3], [1, 2, 3, 4]]
    assert stratified_samples(length, 4, None, in_bins=True)[0].tolist() == [0.5, 1.5, 2.5, 3.5]


def test_disparity_sampling_is_even_in_inverse_depth():
    near, far = torch.tensor([[2.0]]), torch.tensor([[10.0]])
    t = near + stratified_samples(far - near, 5, None, spacing=even_in_disparity(near, far))
    assert (1 / t)[0].tolist() == pytest.approx([0.5, 0.4, 0.3, 0.2, 0.1])


def test_the_papers_form_of_the_encoding_has_pi_and_no_input():
    x = [0.1, -0.7, 0.9]
    expected = [f(2**octave * math.pi * value) for octave in range(4) for f in (math.sin, math.cos) for value in x]
    assert encode(torch.tensor(x), 4, "paper").tolist() == pytest.approx(expected, abs=1e-5)
    network = RadianceNetwork(Recipe(encoding="paper"), torch.Generator())
    assert (network.trunk[0].in_features, network.view.in_features) == (60, 256 + 24)


def test_fine_samples_follow_the_inner_coarse_weights_without_gradient():
    torch.manual_seed(0)
    weights = torch.tensor([[9.0, 0.1, 0.0, 0.6, 0.3, 9.0]], requires_grad=True)
    samples = hierarchical_samples(torch.arange(6.0)[None], weights, 100_000, torch.rand(1, 100_000))
    assert not samples.requires_grad
    fractions = torch.histc(samples, 8, 0.5, 4.5) / 100_000
    assert fractions.tolist() == pytest.approx([0.05, 0.05, 0, 0, 0.3, 0.3, 0.15, 0.15], abs=0.005)


def test_an_empty_ray_is_sampled_evenly():
    samples = hierarchical_samples(torch.arange(6.0)[None], torch.zeros(1, 6), 5, None)
    assert samples[0].tolist() == pytest.approx([0.5, 1.5, 2.5, 3.5, 4.5], abs=1e-5)


def test_t_at_skips_the_gaps_between_intervals():
    intervals = RayIntervals(torch.tensor([[2.0, 2.5, 7.0, 0.0]]), torch.tensor([[0.5]]), torch.tensor([[3.0]]))
    assert intervals.t_at(torch.tensor([[0.0, 1.5, 2.0, 3.0]])).tolist() == [[2.0, 2.75, 7.0, 7.5]]

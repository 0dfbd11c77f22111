import pytest
import torch

from nerfsmith.backend.core.rays import Rays
from nerfsmith.backend.fields.nerf.intervals import RayIntervals
from nerfsmith.backend.fields.nerf.model import CoarseAndFine
from nerfsmith.backend.fields.nerf.recipes import RELEASED, Recipe


@pytest.mark.parametrize("noise", [0.0, 1.0])
def test_skipping_empty_and_hidden_samples_changes_neither_colour_nor_gradient(noise):
    generator = torch.Generator().manual_seed(0)
    model = CoarseAndFine(Recipe(width=32, density_noise=noise), False, generator).double()
    rays = Rays.between(*torch.randn(2, 16, 3, generator=generator).double(), 2, 6)
    random_inputs, evaluated = [values.double() for values in model.random_inputs(16, generator)], []
    points = rays.at(torch.linspace(2, 6, 50).expand(16, 50))
    for network in model.networks:  # half of space is empty, and the rest dense enough to end most rays
        network.density.weight.data *= 3000
        network.density.bias.data -= network.raw_density(points).median().detach()
        network.register_forward_hook(lambda _, inputs, outputs: evaluated.append(outputs[0].numel()))
    results = []
    for model.skips_samples in (False, True):
        colours = [result.colour for result in model(rays, RayIntervals.whole(rays), *random_inputs)]
        gradients = torch.autograd.grad(sum(colour.square().sum() for colour in colours), list(model.parameters()))
        results.append([*colours, torch.cat([gradient.flatten() for gradient in gradients])])
    assert sum(evaluated[2:]) < 0.7 * sum(evaluated[:2])
    # The model runs in float64, to show that skipping changes less than float32 could represent.
    for plain, skipped in zip(*results, strict=True):
        assert (plain - skipped).norm() <= torch.finfo(torch.float32).eps * plain.norm()


@pytest.mark.parametrize(
    ("family", "steps", "tenfold"), [("synthetic", 500, 500), ("deepvoxels", 200, 200), ("llff", 200, 250)]
)
def test_the_rate_falls_as_released(family, steps, tenfold):
    assert RELEASED[family].lr_at(150 / steps) == pytest.approx(5e-4 * 0.1 ** (150 / tenfold))

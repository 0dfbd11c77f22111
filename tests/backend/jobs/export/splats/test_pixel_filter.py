import numpy as np
import pytest
import torch

from nerfsmith.backend.data.training_images import images_from_renders
from nerfsmith.backend.fields.splats.field import create_rasteriser
from nerfsmith.backend.fields.splats.gaussians import PIXEL_VARIANCE, Gaussians
from nerfsmith.backend.fields.splats.tables import SplatTables
from nerfsmith.backend.jobs.export.splats.pixel_filter import correct_view, halved
from nerfsmith.backend.runtime.devices import select_hardware
from nerfsmith.datasets.cameras import Camera


def test_halving_keeps_a_ramp_and_adds_the_variance_that_supersampling_lacks():
    x = (torch.arange(16.0) + 0.5) / 2
    image = halved(torch.stack([x, x * x], 1).expand(6, 16, 2))[1, 1:-1]
    centres = torch.arange(1, 7) + 0.5
    assert image[:, 0].tolist() == pytest.approx(centres.tolist())
    assert (image[:, 1] - centres**2).tolist() == pytest.approx([0.75 * PIXEL_VARIANCE] * 6, abs=1e-4)


@pytest.mark.parametrize(("layers", "least", "most"), [(1, -0.03, 0.03), (8, 0.5, 3.0)])
def test_a_target_gains_the_alpha_that_blurred_layers_overstate(layers, least, most):
    """One Gaussian is the same whether it is blurred first or last. A stack covers less if it is blurred last."""
    camera, hardware = Camera(np.eye(4), 14, 10, 20.0, 20.0, 7.0, 5.0), select_hardware("cpu")
    stack = Gaussians(
        torch.tensor([0.0, 0, -20]).repeat(layers, 1),
        torch.full((layers, 3), 0.5),
        torch.tensor([1.0, 0, 0, 0]).repeat(layers, 1),
        torch.full((layers,), 0.9),
        torch.zeros(layers, 16, 3),
    )
    images = images_from_renders([camera], [np.full((10, 14, 4), 128, np.uint8)], hardware.device)
    before = images.pixels.view(torch.uint8)[:, 3::4].sum()
    correct_view(create_rasteriser(SplatTables.from_gaussians(stack, torch.ones(layers)), hardware), images, 0)
    assert least < (images.pixels.view(torch.uint8)[:, 3::4].sum() - before) / 255 < most

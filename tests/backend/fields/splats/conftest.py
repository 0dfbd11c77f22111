from dataclasses import fields

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from nerfsmith.backend.fields.splats.gaussians import Gaussians
from nerfsmith.backend.fields.splats.photometric_loss import LossConfig
from nerfsmith.backend.fields.splats.update import UpdateConfig

USUAL_SETTINGS = {
    LossConfig: {"ssim_weight": 0.3, "huber_width": 0.1, "keyed": 0, "linear_light": 0}
    | {"red": 1.0, "green": 0.9, "blue": 0.8, "random_red": 0.2, "random_green": 0.5, "random_blue": 0.7},
    # With these, nothing moves, and Adam's first moments are the step's gradients.
    UpdateConfig: {"position_damping": 0.1, "beta2": 0.9, "epsilon": 1e-8, "max_elongation": 1e3, "pixel_scale": 1e9},
}


@pytest.fixture(scope="session")
def settings():
    """A function that makes a LossConfig or an UpdateConfig. A setting that is named nowhere is zero."""

    def make(kind, **changes):
        usual = {field.name: USUAL_SETTINGS[kind].get(field.name, field.type()) for field in fields(kind)}
        return kind(**usual | changes)

    return make


@pytest.fixture(scope="session")
def scatter():
    """A function that puts random Gaussians in a camera's view, at distinct depths and with positive colours."""

    def make(camera, count=101, sizes=(0.3, 4.0), opacities=(0.05, 0.9), seed=0):
        random = np.random.default_rng(seed)
        depths = random.permutation(np.linspace(2, 4, count))
        positions = camera.unproject(random.random((count, 2)) * [camera.width, camera.height], depths)
        pixel_size = (1 if camera.orthographic else 3) / camera.focal_x
        harmonics = random.uniform(-0.04, 0.04, (count, 16, 3))
        harmonics[:, 0] = random.uniform(-0.9, 1.3, (count, 3))
        return Gaussians(
            torch.tensor(positions).float(),
            torch.tensor(pixel_size * np.exp(random.uniform(*np.log(sizes), (count, 3)))).float(),
            normalize(torch.tensor(random.normal(size=(count, 4)))).float(),
            torch.tensor(random.uniform(*opacities, count)).float(),
            torch.tensor(harmonics).float(),
        )

    return make

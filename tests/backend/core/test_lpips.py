import numpy as np
import pytest
import torch
from torch import nn

from nerfsmith.backend.core.lpips import Lpips


def test_lpips_follows_its_definition_on_a_random_backbone():
    torch.manual_seed(0)
    layers, taps, channels = [], [], 3
    for convolutions in (2, 2, 3, 3, 3):
        for _ in range(convolutions):
            layers += [nn.Conv2d(channels, channels := 6, 3, padding=1), nn.ReLU()]
            nn.init.kaiming_normal_(layers[-2].weight)
        taps.append(len(layers))
        layers.append(nn.MaxPool2d(2))
    vgg, weights = nn.Sequential(*layers).requires_grad_(False), torch.rand(5, 1, 6, 1, 1)
    images = np.random.default_rng(0).random((2, 32, 40, 3), np.float32)

    # The authors state their input scaling for images in [-1, 1].
    shift, scale = torch.tensor([-0.030, -0.088, -0.188]), torch.tensor([0.458, 0.448, 0.450])
    scaled = ((torch.from_numpy(images) * 2 - 1 - shift) / scale).permute(0, 3, 1, 2)
    features = [nn.functional.normalize(vgg[:tap](scaled)) for tap in taps]
    expected = sum(torch.conv2d((a - b).square(), w).mean() for (a, b), w in zip(features, weights, strict=True))
    backbone = {f"features.{name}": value for name, value in vgg.state_dict().items()}
    lpips = Lpips(backbone, {f"lin{n}.model.1.weight": w for n, w in enumerate(weights)}, torch.device("cpu"))
    assert lpips(*images) == pytest.approx(expected.item(), rel=1e-4)

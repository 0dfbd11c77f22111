"""LPIPS with the VGG backbone (Zhang et al. 2018), as the paper reports it. Needs the `lpips` extra.

The lpips package imports torchvision, which must match torch exactly, so only its file of weights is used.
"""

from importlib.util import find_spec
from pathlib import Path
from typing import Self

import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from ...datasets.errors import UserError
from .metrics import Image
from .state import State

BACKBONE = "timm/vgg16.tv_in1k"
STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))  # the convolutions between poolings
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SMALLEST_SIDE = 16


class Lpips:
    def __init__(self, backbone: State, channel_weights: State, device: torch.device) -> None:
        self.device = device
        self.backbone = {name: value.to(device) for name, value in backbone.items() if name.startswith("features.")}
        self.channel_weights = [
            channel_weights[f"lin{stage}.model.1.weight"].to(device) for stage in range(len(STAGES))
        ]

    @classmethod
    def load(cls, device: torch.device) -> Self:
        package = find_spec("lpips")
        if package is None or package.origin is None or find_spec("huggingface_hub") is None:
            raise UserError('LPIPS needs an extra. In the clone, run: pip install -c constraints.txt ".[lpips]"')
        from huggingface_hub import hf_hub_download

        try:
            backbone = safetensors.torch.load_file(hf_hub_download(BACKBONE, "model.safetensors"))
        except OSError as error:
            raise UserError(
                f"LPIPS needs {BACKBONE} from huggingface.co once, and it cannot be had: {error}"
            ) from error
        weights = Path(package.origin).parent / "weights" / "v0.1" / "vgg.pth"
        return cls(backbone, torch.load(weights, map_location="cpu", weights_only=True), device)

    @torch.no_grad()
    def __call__(self, image: Image, truth: Image) -> float:
        pair = torch.stack([torch.from_numpy(image), torch.from_numpy(truth)]).to(self.device)
        hidden: Tensor = ((pair - pair.new_tensor(IMAGENET_MEAN)) / pair.new_tensor(IMAGENET_DEVIATION)).permute(
            0, 3, 1, 2
        )
        distance = 0.0
        for stage, (layers, weights) in enumerate(zip(STAGES, self.channel_weights, strict=True)):
            hidden = functional.max_pool2d(hidden, 2) if stage else hidden
            for layer in layers:
                weight, bias = self.backbone[f"features.{layer}.weight"], self.backbone[f"features.{layer}.bias"]
                hidden = functional.conv2d(hidden, weight, bias, padding=1).relu_()
            unit = hidden / (hidden.norm(dim=1, keepdim=True) + 1e-10)
            distance += float((unit[0] - unit[1]).square().mean((1, 2)) @ weights.flatten())
        return distance

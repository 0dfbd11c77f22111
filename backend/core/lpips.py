"""LPIPS with the VGG backbone (Zhang et al. 2018), as the NeRF paper reports it. This needs the `lpips` extra.

The lpips package imports torchvision, which must match torch exactly, so the package is never imported. Only its file
of weights is read.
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

BACKBONE = "timm/vgg16.tv_in1k"  # a repository on huggingface.co
# These are the indices of the convolutions in VGG-16's `features`. A max pooling separates each stage from the next.
VGG_STAGES = ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28))
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
MIN_SCORED_SIDE = 16  # the four poolings would leave nothing of a smaller image


class Lpips:
    def __init__(self, backbone: State, channel_weights: State, device: torch.device) -> None:
        self.device = device
        self.backbone = {name: value.to(device) for name, value in backbone.items() if name.startswith("features.")}
        self.channel_weights = [
            channel_weights[f"lin{stage}.model.1.weight"].to(device) for stage in range(len(VGG_STAGES))
        ]

    @classmethod
    def load(cls, device: torch.device) -> Self:
        """Load the weights. The backbone is downloaded on first use."""
        package = find_spec("lpips")
        if package is None or package.origin is None or find_spec("huggingface_hub") is None:
            raise UserError("LPIPS needs an extra.", 'In the clone, run: pip install -c constraints.txt ".[lpips]"')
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
        standardised = (pair - pair.new_tensor(IMAGENET_MEAN)) / pair.new_tensor(IMAGENET_STD)
        hidden: Tensor = standardised.permute(0, 3, 1, 2)
        distance = 0.0
        for stage, (layers, weights) in enumerate(zip(VGG_STAGES, self.channel_weights, strict=True)):
            hidden = functional.max_pool2d(hidden, 2) if stage else hidden
            for layer in layers:
                weight, bias = self.backbone[f"features.{layer}.weight"], self.backbone[f"features.{layer}.bias"]
                hidden = functional.conv2d(hidden, weight, bias, padding=1).relu_()
            normalised = hidden / (hidden.norm(dim=1, keepdim=True) + 1e-10)
            distance += float((normalised[0] - normalised[1]).square().mean((1, 2)) @ weights.flatten())
        return distance

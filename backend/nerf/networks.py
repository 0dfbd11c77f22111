"""The paper's network (its figure 7), wired as in the released code."""

import torch
from torch import Tensor, nn
from torch.nn import functional

DEPTH, WIDTH, SKIP = 8, 256, 5
POSITION_OCTAVES, DIRECTION_OCTAVES = 10, 4
ALIGNMENT = 8  # matrix units fall to a slow path unless widths are multiples of this


def encoded_width(octaves: int) -> int:
    return 3 + 6 * octaves


def encode(values: Tensor, octaves: int) -> Tensor:
    """Equation 4 as released: the input itself, then sin(xyz) and cos(xyz) of each octave, with no factor π."""
    angles = values[..., None, :] * torch.arange(octaves, dtype=values.dtype, device=values.device).exp2()[:, None]
    return torch.cat([values, torch.cat([angles.sin(), angles.cos()], -1).flatten(-2)], -1)


class RadianceNetwork(nn.Module):
    def __init__(self, generator: torch.Generator) -> None:
        super().__init__()
        device, position = generator.device, encoded_width(POSITION_OCTAVES)
        inputs = [position if layer == 0 else WIDTH + position * (layer == SKIP) for layer in range(DEPTH)]
        self.trunk = nn.ModuleList(nn.Linear(size, WIDTH, device=device) for size in inputs)
        self.density = nn.Linear(WIDTH, 1, device=device)
        self.feature = nn.Linear(WIDTH, WIDTH, device=device)
        self.view = nn.Linear(WIDTH + encoded_width(DIRECTION_OCTAVES), WIDTH // 2, device=device)
        self.colour = nn.Linear(WIDTH // 2, 3, device=device)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):  # Keras's defaults, which the released code takes
                nn.init.xavier_uniform_(layer.weight, generator=generator)
                nn.init.zeros_(layer.bias)

    def hidden_matrices(self) -> list[nn.Parameter]:
        """The weights of all layers but the two that give density and colour."""
        return [value for value in self.parameters() if value.ndim == 2 and len(value) > 3]

    def forward(self, points: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
        """Density before its activation [rays, samples] and colour [rays, samples, 3].

        `points` is [rays, samples, 3] and `directions` is [rays, 3], of unit length.
        """
        hidden = self._trunk(points.flatten(0, 1))
        # The feature layer has no activation, so it folds into the view layer, and the direction's share of that
        # layer is the same all along a ray. Density rides in the same product.
        from_feature, from_direction = self.view.weight[:, :WIDTH], self.view.weight[:, WIDTH:]
        with torch.autocast(points.device.type, enabled=False):
            folded = from_feature @ self.feature.weight
            bias = self.view.bias + from_feature @ self.feature.bias
            by_ray = functional.linear(encode(directions, DIRECTION_OCTAVES), from_direction, bias)
        view = functional.linear(hidden, folded)
        view = (view.unflatten(0, points.shape[:2]) + by_ray.to(view.dtype)[:, None]).relu_()
        colour = _narrow_linear(view.flatten(0, 1), self.colour).sigmoid()
        return _narrow_linear(hidden, self.density).reshape(points.shape[:2]), colour.unflatten(0, points.shape[:2])

    def raw_density(self, points: Tensor) -> Tensor:
        """Density before its activation at [points, 3]."""
        return _narrow_linear(self._trunk(points), self.density)[:, 0]

    def _trunk(self, points: Tensor) -> Tensor:
        encoded = encode(points, POSITION_OCTAVES)
        if torch.is_autocast_enabled(points.device.type):
            encoded = encoded.to(torch.get_autocast_dtype(points.device.type))
        size = encoded.shape[1]
        padding = (0, -size % ALIGNMENT)
        hidden = encoded = functional.pad(encoded, padding)
        for number, layer in enumerate(self.trunk):
            assert isinstance(layer, nn.Linear)
            weight: Tensor = layer.weight
            if number in (0, SKIP):
                weight = torch.cat([functional.pad(weight[:, :size], padding), weight[:, size:]], 1)
            if number == SKIP:
                hidden = torch.cat([encoded, hidden], 1)
            hidden = functional.linear(hidden, weight, layer.bias).relu_()
        return hidden


def _narrow_linear(inputs: Tensor, layer: nn.Linear) -> Tensor:
    """A layer with few outputs, padded for the product and returned in the weights' precision."""
    weight = functional.pad(layer.weight, (0, 0, 0, -layer.out_features % ALIGNMENT))
    return functional.linear(inputs, weight)[:, : layer.out_features] + layer.bias

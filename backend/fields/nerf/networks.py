"""The paper's network (its figure 7), wired as in the released code."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...config.nerf_method import Encoding
from .recipes import Recipe

SKIP = 5  # the layer that takes the encoded position again
ALIGNMENT = 8  # matrix units fall to a slow path unless widths are multiples of this


def encoded_width(octaves: int, form: Encoding) -> int:
    return 6 * octaves + (3 if form == "released" or not octaves else 0)


def encode(values: Tensor, octaves: int, form: Encoding = "released") -> Tensor:
    """Equation 4: sin(xyz) and cos(xyz) of each octave. The released form has the input first, and no factor π."""
    if not octaves:
        return values
    frequencies = torch.arange(octaves, dtype=values.dtype, device=values.device).exp2()
    angles = values[..., None, :] * (frequencies if form == "released" else frequencies * math.pi)[:, None]
    waves = torch.cat([angles.sin(), angles.cos()], -1).flatten(-2)
    return torch.cat([values, waves], -1) if form == "released" else waves


class RadianceNetwork(nn.Module):
    def __init__(self, recipe: Recipe, generator: torch.Generator) -> None:
        super().__init__()
        self.recipe = recipe
        device, width, position = (
            generator.device,
            recipe.width,
            encoded_width(recipe.position_octaves, recipe.encoding),
        )
        inputs = [position if layer == 0 else width + position * (layer == SKIP) for layer in range(recipe.layers)]
        self.trunk = nn.ModuleList(nn.Linear(size, width, device=device) for size in inputs)
        self.density = nn.Linear(width, 1, device=device)
        if recipe.view_dependent:
            self.feature = nn.Linear(width, width, device=device)
            self.view = nn.Linear(
                width + encoded_width(recipe.direction_octaves, recipe.encoding), width // 2, device=device
            )
        self.colour = nn.Linear(width // 2 if recipe.view_dependent else width, 3, device=device)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):  # Keras's defaults, which the released code takes
                nn.init.xavier_uniform_(layer.weight, generator=generator)
                nn.init.zeros_(layer.bias)

    def hidden_matrices(self) -> list[nn.Parameter]:
        """The weights of all layers but the two that give density and colour."""
        return [value for value in self.parameters() if value.ndim == 2 and len(value) > 3]

    def forward(self, points: Tensor, directions: Tensor, owners: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Density before its activation [...] and colour [..., 3], for unit `directions` [rays, 3].

        `points` is [rays, samples, 3], or else [points, 3] with each one's ray in `owners`.
        """
        hidden = shading = self._trunk(points.flatten(0, -2))
        if self.recipe.view_dependent:
            # The feature layer has no activation, so it folds into the view layer, and the direction's share of that
            # layer is the same all along a ray.
            from_feature, from_direction = self.view.weight.tensor_split([self.recipe.width], 1)
            with torch.autocast(points.device.type, enabled=False):
                folded = from_feature @ self.feature.weight
                bias = self.view.bias + from_feature @ self.feature.bias
                encoded = encode(directions, self.recipe.direction_octaves, self.recipe.encoding)
                by_ray = functional.linear(encoded, from_direction, bias)
            view = functional.linear(hidden, folded).unflatten(0, points.shape[:-1])
            by_ray = by_ray.to(view.dtype)
            shading = (
                (view + (by_ray[:, None] if owners is None else by_ray.index_select(0, owners))).relu_().flatten(0, -2)
            )
        colour = _narrow_linear(shading, self.colour).sigmoid()
        return _narrow_linear(hidden, self.density).reshape(points.shape[:-1]), colour.reshape(points.shape)

    def raw_density(self, points: Tensor) -> Tensor:
        """Density before its activation at [..., 3]."""
        return _narrow_linear(self._trunk(points.flatten(0, -2)), self.density).reshape(points.shape[:-1])

    def _trunk(self, points: Tensor) -> Tensor:
        scaled = points if self.recipe.encoding == "released" else points / self.recipe.max_coordinate
        encoded = encode(scaled, self.recipe.position_octaves, self.recipe.encoding)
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
            hidden = _wide_linear(hidden, weight, layer.bias).relu_()
        return hidden


def _wide_linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if inputs.device.type != "cpu" or inputs.dtype != torch.float32 or not len(inputs):
        return functional.linear(inputs, weight, bias)
    # The same product as a 1×1 convolution goes to oneDNN instead of MKL, which is up to three times slower on AMD.
    image = inputs[None, :, None].permute(0, 3, 1, 2)
    return functional.conv2d(image, weight[:, :, None, None], bias).permute(0, 2, 3, 1).flatten(0, 2)


def _narrow_linear(inputs: Tensor, layer: nn.Linear) -> Tensor:
    """A layer with few outputs, padded for the product and returned in the weights' precision."""
    weight = functional.pad(layer.weight, (0, 0, 0, -layer.out_features % ALIGNMENT))
    return functional.linear(inputs, weight)[:, : layer.out_features] + layer.bias

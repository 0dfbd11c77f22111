"""NeRF's positional encoding and MLP (the paper's figure 7), wired as in the released code."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...config.nerf_method import Encoding
from .recipes import Recipe

SKIP_LAYER = 5  # the skip connection feeds the encoded position into this layer again
ALIGNMENT = 8  # tensor cores and other matrix units take a slow path unless widths are multiples of this


def encoded_width(octaves: int, form: Encoding) -> int:
    return 6 * octaves + (3 if form == "released" or not octaves else 0)


def encode(values: Tensor, octaves: int, form: Encoding = "released") -> Tensor:
    """Return the positional encoding of equation 4: sin(xyz) and cos(xyz) for each octave in turn.

    The released code's form puts the input itself first, and has no factor of π.
    """
    if not octaves:
        return values
    frequencies = torch.arange(octaves, dtype=values.dtype, device=values.device).exp2()
    angles = values[..., None, :] * (frequencies if form == "released" else frequencies * math.pi)[:, None]
    waves = torch.cat([angles.sin(), angles.cos()], -1).flatten(-2)
    return torch.cat([values, waves], -1) if form == "released" else waves


class RadianceNetwork(nn.Module):
    """The MLP from position and viewdir to density and colour. Its layers' names are keys in saved runs."""

    def __init__(self, recipe: Recipe, generator: torch.Generator) -> None:
        super().__init__()
        self.recipe = recipe
        device, width = generator.device, recipe.width
        position_width = encoded_width(recipe.position_octaves, recipe.encoding)
        input_widths = [
            position_width if layer == 0 else width + position_width * (layer == SKIP_LAYER)
            for layer in range(recipe.layers)
        ]
        self.trunk = nn.ModuleList(nn.Linear(size, width, device=device) for size in input_widths)
        self.density = nn.Linear(width, 1, device=device)
        if recipe.view_dependent:
            self.feature = nn.Linear(width, width, device=device)
            viewdir_width = encoded_width(recipe.direction_octaves, recipe.encoding)
            self.view = nn.Linear(width + viewdir_width, width // 2, device=device)
        self.colour = nn.Linear(width // 2 if recipe.view_dependent else width, 3, device=device)
        for layer in self.modules():
            if isinstance(layer, nn.Linear):  # this is Keras's default initialisation, as in the released code
                nn.init.xavier_uniform_(layer.weight, generator=generator)
                nn.init.zeros_(layer.bias)

    def hidden_matrices(self) -> list[nn.Parameter]:
        """Return the weight matrices of all layers but the two that output density and colour."""
        return [value for value in self.parameters() if value.ndim == 2 and len(value) > 3]

    def forward(self, points: Tensor, viewdirs: Tensor, ray_indices: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the density before its activation [...] and the colour [..., 3].

        `viewdirs` is [rays, 3]. `points` is [rays, samples, 3], or else [points, 3] with their rays in `ray_indices`.
        """
        hidden = colour_input = self._trunk(points.flatten(0, -2))
        if self.recipe.view_dependent:
            # The feature layer has no activation, so it is folded into the view layer. The viewdir's term in that
            # layer is the same all along a ray, so it is computed once for each ray.
            feature_weight, viewdir_weight = self.view.weight.tensor_split([self.recipe.width], 1)
            with torch.autocast(points.device.type, enabled=False):
                folded_weight = feature_weight @ self.feature.weight
                bias = self.view.bias + feature_weight @ self.feature.bias
                encoded = encode(viewdirs, self.recipe.direction_octaves, self.recipe.encoding)
                per_ray = functional.linear(encoded, viewdir_weight, bias)
            feature_term = functional.linear(hidden, folded_weight).unflatten(0, points.shape[:-1])
            per_ray = per_ray.to(feature_term.dtype)
            viewdir_term = per_ray[:, None] if ray_indices is None else per_ray.index_select(0, ray_indices)
            colour_input = (feature_term + viewdir_term).relu_().flatten(0, -2)
        colour = _output_linear(colour_input, self.colour).sigmoid()
        return _output_linear(hidden, self.density).reshape(points.shape[:-1]), colour.reshape(points.shape)

    def raw_density(self, points: Tensor) -> Tensor:
        """Return the density before its activation at `points` [..., 3], without computing colour."""
        return _output_linear(self._trunk(points.flatten(0, -2)), self.density).reshape(points.shape[:-1])

    def _trunk(self, points: Tensor) -> Tensor:
        scaled = points if self.recipe.encoding == "released" else points / self.recipe.max_coordinate
        encoded = encode(scaled, self.recipe.position_octaves, self.recipe.encoding)
        if torch.is_autocast_enabled(points.device.type):
            encoded = encoded.to(torch.get_autocast_dtype(points.device.type))
        # The encoding is padded with zeros to a multiple of ALIGNMENT, and so are the weights that multiply it.
        size = encoded.shape[1]
        padding = (0, -size % ALIGNMENT)
        hidden = encoded = functional.pad(encoded, padding)
        for index, layer in enumerate(self.trunk):
            assert isinstance(layer, nn.Linear)
            weight: Tensor = layer.weight
            if index in (0, SKIP_LAYER):
                weight = torch.cat([functional.pad(weight[:, :size], padding), weight[:, size:]], 1)
            if index == SKIP_LAYER:
                hidden = torch.cat([encoded, hidden], 1)
            hidden = _hidden_linear(hidden, weight, layer.bias).relu_()
        return hidden


def _hidden_linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if inputs.device.type != "cpu" or inputs.dtype != torch.float32 or not len(inputs):
        return functional.linear(inputs, weight, bias)
    # torch sends a matrix product to MKL, which is up to three times slower on AMD CPUs than oneDNN. The same product
    # written as a 1×1 convolution goes to oneDNN.
    image = inputs[None, :, None].permute(0, 3, 1, 2)
    return functional.conv2d(image, weight[:, :, None, None], bias).permute(0, 2, 3, 1).flatten(0, 2)


def _output_linear(inputs: Tensor, layer: nn.Linear) -> Tensor:
    """Apply a layer with few outputs, padded to ALIGNMENT for speed. The result has the weights' precision."""
    weight = functional.pad(layer.weight, (0, 0, 0, -layer.out_features % ALIGNMENT))
    return functional.linear(inputs, weight)[:, : layer.out_features] + layer.bias

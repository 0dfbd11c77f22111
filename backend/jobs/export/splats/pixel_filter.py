"""Allowing for Blender's pixel filter, in a fit for Blender.

The rasteriser blurs each Gaussian and then blends them. Blender blends first, and blurs the picture. The two differ at
edges, where blurred layers add up to more than they cover. So that difference is measured on a supersampled render, and
taken off the images that the Gaussians are fitted to.
"""

from dataclasses import replace

import torch
from torch import Tensor

from .....datasets.cameras import Camera
from ....core.scene_space import NO_FAR_BOUND
from ....data.training_images import TILE, TrainingImages
from ....fields.splats.gaussians import PIXEL_VARIANCE
from ....fields.splats.rasteriser import Rasteriser
from ....fields.splats.screen_space import NEAR_PLANE, splat_camera
from ....io.srgb import linear_to_srgb

# A render at twice the size has a quarter of the filter's variance, so the difference from it is 3/4 of the whole.
EXTRAPOLATION = 4 / 3
# Four samples, 1/4 and 3/4 of a pixel from its centre, supply the rest of the variance. The outer two have this weight.
OUTER_WEIGHT = PIXEL_VARIANCE / EXTRAPOLATION - 1 / 16


def correct_view(rasteriser: Rasteriser, images: TrainingImages, view: int) -> None:
    """Change one of the images in place. Their cameras are in the field's coordinates."""
    first, rows, columns = images.tile_layout[view].tolist()
    camera = replace(images.cameras[view], width=columns * TILE, height=rows * TILE)
    supersampled = _linear_image(rasteriser, camera.resized(2 * camera.width, 2 * camera.height))
    excess = _film(halved(supersampled)) - _film(_linear_image(rasteriser, camera))
    tiles = images.pixels[first : first + rows * columns].view(torch.uint8).view(rows, columns, TILE, TILE, 4)
    rgba = tiles.transpose(1, 2).reshape(camera.height, camera.width, 4) / 255
    rgba[..., :3] *= rgba[..., 3:]
    rgba -= EXTRAPOLATION * excess
    rgba[..., :3] /= rgba[..., 3:].clamp(1e-4, 1)
    tiles.transpose(1, 2).copy_(rgba.clamp_(0, 1).mul_(255).round_().view(rows, TILE, columns, TILE, 4))


def halved(image: Tensor) -> Tensor:
    """Filter a supersampled image [2 × height, 2 × width, channels] down to its true size."""
    for _ in range(2):
        even, odd = image[0::2], image[1::2]
        outer = torch.cat([even[:1], odd[:-1]]) + torch.cat([even[1:], odd[-1:]])
        image = torch.lerp(even + odd, outer, 2 * OUTER_WEIGHT).mul_(0.5).transpose(0, 1)
    return image


def _linear_image(rasteriser: Rasteriser, camera: Camera) -> Tensor:
    image = rasteriser.render(splat_camera(camera, NEAR_PLANE, NO_FAR_BOUND, linear_light=True))
    return torch.cat([image.colour, image.opacity[..., None]], 2)


def _film(linear: Tensor) -> Tensor:
    """Convert premultiplied RGBA from linear light to sRGB, as Blender does when it saves a picture."""
    alpha = linear[..., 3:]
    straight = (linear[..., :3] / alpha.clamp_min(1e-4)).clamp_(0, 1)
    return torch.cat([alpha * torch.from_numpy(linear_to_srgb(straight.cpu().numpy())).to(alpha), alpha], 2)

"""The loss on a window of 8×8 pixels: Huber's loss and SSIM, with its gradient.

The windows do not overlap, so that a tile has all it needs. Their grid shifts from step to step, which keeps it from
showing. In the kernel functions, a value is a block of 16 pixels on a CPU, and one pixel on a GPU.
"""

from dataclasses import dataclass
from typing import Any

import quadrants as qd
import torch
from torch import Tensor

from ...runtime.kernels import Static
from .blending_space import to_srgb
from .screen_space import flag, magnitude

WINDOW_PIXELS = 64
SSIM_C1, SSIM_C2 = 0.01**2, 0.03**2
# The columns of a table with one pixel of each block: its true colour, its squared error, and whether it counts.
SAMPLE_COLOUR, SAMPLE_ERROR, SAMPLE_USED, SAMPLE_COLUMNS = 0, 3, 4, 5
SAMPLED_LANE = 5  # which of its block's pixels that is


@dataclass(frozen=True)
class LossConfig:
    ssim_weight: float
    huber_width: float  # an error under this is squared, and a larger one counts linearly
    keyed: int  # whether alpha came from colour keying
    linear_light: int  # whether the splats were blended in linear light
    # The scene's background, and the random one that takes its place in this step wherever alpha is known.
    red: float
    green: float
    blue: float
    random_red: float
    random_green: float
    random_blue: float


@qd.func
def composite_target(rgba: Static, config: LossConfig) -> tuple:
    """Return a training pixel's colour over the step's background, and that background.

    A keyed image already shows the scene's background, and its alpha is a half where it is unknown.
    """
    keyed, alpha = float(config.keyed), rgba[3]
    is_known = 1 - keyed * flag(0.4 - magnitude(alpha - 0.5))
    usual, random = (
        [config.red, config.green, config.blue],
        [config.random_red, config.random_green, config.random_blue],
    )
    background = [usual[k] + is_known * (random[k] - usual[k]) for k in qd.static(range(3))]
    target = [
        rgba[k] + (1 - alpha) * (background[k] - keyed * usual[k] - (1 - keyed) * rgba[k]) for k in qd.static(range(3))
    ]
    return target, background


@qd.func
def over_usual_background(target: Static, alpha: Static, background: Static, config: LossConfig) -> Any:
    """Return the colour of `composite_target` over the scene's own background."""
    usual = [config.red, config.green, config.blue]
    return [target[k] + (1 - alpha) * (usual[k] - background[k]) for k in qd.static(range(3))]


@qd.func
def over_background(colour: Static, transmittance: Static, background: Static, config: LossConfig) -> tuple:
    """Return one channel of the picture in sRGB, and its derivatives by the blended colour and the transmittance."""
    shown, by_colour, by_transmittance = colour + transmittance * background, 1 + 0 * colour, background + 0 * colour
    if config.linear_light:
        opacity = qd.max(1 - transmittance, 1e-4)
        straight = colour / opacity
        srgb, by_colour = to_srgb(straight)
        shown, by_transmittance = srgb + transmittance * (background - srgb), background - srgb + by_colour * straight
    return shown, by_colour, by_transmittance


@qd.func
def window_terms(rendered: Static, target: Static) -> Any:
    """Return the four terms of one channel whose sums over a window give its SSIM."""
    return [rendered, target, rendered * rendered + target * target, rendered * target]


@qd.func
def ssim_gradient(sums: Static) -> tuple:
    """Return a, b and c such that a + b × rendered + c × target is the gradient of WINDOW_PIXELS × SSIM."""
    mean_rendered, mean_target = sums[0] / WINDOW_PIXELS, sums[1] / WINDOW_PIXELS
    squares, product = mean_rendered * mean_rendered + mean_target * mean_target, mean_rendered * mean_target
    inverse_level, inverse_variance = 1 / (squares + SSIM_C1), 1 / (sums[2] / WINDOW_PIXELS - squares + SSIM_C2)
    luminance = (2 * product + SSIM_C1) * inverse_level
    structure = (2 * (sums[3] / WINDOW_PIXELS - product) + SSIM_C2) * inverse_variance
    by_target = 2 * luminance * inverse_variance
    by_mean = 2 * structure * (mean_target - luminance * mean_rendered) * inverse_level
    return by_mean + by_target * (structure * mean_rendered - mean_target), -by_target * structure, by_target


@qd.func
def pixel_gradient(rendered: Static, target: Static, ssim: Static, config: LossConfig) -> Any:
    huber = qd.min(qd.max((rendered - target) * (1 / config.huber_width), -1.0), 1.0)
    return (1 - config.ssim_weight) * huber - config.ssim_weight * (ssim[0] + ssim[1] * rendered + ssim[2] * target)


def torch_loss(rendered: Tensor, target: Tensor, config: LossConfig) -> Tensor:
    """Return the summed loss of images [height, width, 3] that are a whole number of windows. Tests use this twin."""
    x, y = (image.unfold(0, 8, 8).unfold(1, 8, 8).flatten(3) for image in (rendered, target))
    mean_x, mean_y = x.mean(3), y.mean(3)
    covariance, variances = (x * y).mean(3) - mean_x * mean_y, x.var(3, correction=0) + y.var(3, correction=0)
    ssim = (2 * mean_x * mean_y + SSIM_C1) / (mean_x**2 + mean_y**2 + SSIM_C1)
    ssim = ssim * (2 * covariance + SSIM_C2) / (variances + SSIM_C2)
    huber = torch.nn.functional.smooth_l1_loss(rendered, target, reduction="sum", beta=config.huber_width)
    return (1 - config.ssim_weight) * huber + config.ssim_weight * WINDOW_PIXELS * (1 - ssim).sum()

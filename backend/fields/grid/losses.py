"""The grid's losses, in plain torch. `LossWeights` in `config/grid.py` gives their weights.

The torch engine trains on these definitions. `backward.py` has their gradients, derived by hand for the kernels.
The distortion and near-camera losses take [rays, samples], in order along each ray and padded with weights of zero.
"""

from torch import Tensor


def image_losses(colour: Tensor, opacity: Tensor, targets: Tensor, background: Tensor) -> tuple[Tensor, Tensor]:
    """Return each ray's squared colour error, summed over the channels, and its squared alpha error.

    `colour` is not premultiplied. A target's alpha is negative where it is unknown, and then has no loss.
    """
    residual = (colour - background) * opacity[:, None] + background - targets[:, :3]
    return residual.square().sum(1), (opacity - targets[:, 3]).square() * (targets[:, 3] >= 0)


def distortion_loss(weights: Tensor, distances: Tensor) -> Tensor:
    """Sum w_i w_j |s_i - s_j| over all pairs of samples. This makes surfaces thin, so that rays need few samples.

    This is the distortion loss of mip-NeRF 360 without its term for the width of each interval. Prefix sums make it
    linear in the number of samples, as in DVGOv2. Here s is the length marched inside the grid, after any warp, and is
    not normalised.
    """
    return 2 * (weights * (distances * weights.cumsum(1) - (weights * distances).cumsum(1))).sum()


def near_camera_loss(weights: Tensor, t: Tensor, t_range: float) -> Tensor:
    """Penalise weight close to the camera, where floaters gather. The penalty falls linearly to 0 at `t_range`.

    In NDC, t ends at 1, so with a larger range this covers the whole ray and favours distant surfaces.
    """
    return (weights * (1 - t / t_range).clamp_min(0)).sum()


def smoothness_loss(weights: Tensor, trilinear_weights: Tensor, corner_values: Tensor) -> Tensor:
    """Penalise the variance among the corners of each sample's voxel. This does the job of a total variation loss.

    `weights` is [samples], `trilinear_weights` is [samples, 8] and `corner_values` is [samples, 8, channels]. The
    weights get no gradient, or the loss could be lowered by making a rough surface transparent.
    """
    mean = (trilinear_weights[..., None] * corner_values).sum(1, keepdim=True)
    return ((weights.detach()[:, None] * trilinear_weights)[..., None] * (corner_values - mean).square()).sum()

"""The rasteriser in plain torch, with autograd. The kernels are tested against it.

It evaluates every Gaussian at every pixel, so it suits only a few thousand Gaussians and a small image.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from ....datasets.cameras import OPENCV_TO_OPENGL, Camera
from ....datasets.distortion import named_coefficients
from ...core.rays import RenderOutput
from .gaussians import MAX_OPACITY, MIN_ALPHA, PIXEL_VARIANCE, Gaussians, rotation_matrix
from .harmonics import DC, sh_basis


def rasterise(
    gaussians: Gaussians, camera: Camera, near: float = 0.0, linear_light: bool = False, in_ray_order: bool = False
) -> RenderOutput:
    """Render the Gaussians whose centres are beyond the camera z `near`. The colour is linear with `linear_light`.

    With `in_ray_order`, each pixel blends them in the order of their peaks along its ray, and not of their centres.
    """
    to_camera = gaussians.positions.new_tensor(np.linalg.inv(camera.camera_to_world @ OPENCV_TO_OPENGL)[:3])
    depths = gaussians.positions @ to_camera[2, :3] + to_camera[2, 3]
    order = depths.argsort()[(depths <= near).sum() :]
    gaussians, depths = gaussians[order], depths[order]
    centres, joint = _project(gaussians, camera, to_camera)
    covariances = joint[:, :2, :2]
    blurred = covariances + PIXEL_VARIANCE * torch.eye(2).to(covariances)
    opacities = gaussians.opacities.clamp(max=MAX_OPACITY) * (covariances.det() / blurred.det()).sqrt()

    pixels = torch.cartesian_prod(torch.arange(camera.height), torch.arange(camera.width)).flip(1).to(centres) + 0.5
    offsets = pixels - centres[:, None]  # [Gaussians, pixels, 2]
    alphas = opacities[:, None] * (-0.5 * ((offsets @ blurred.inverse()) * offsets).sum(2)).exp()
    alphas = alphas * (alphas >= MIN_ALPHA)
    peaks = depths[:, None] + (offsets @ blurred.inverse() @ joint[:, :2, 2:])[..., 0]
    ranks = (peaks if in_ray_order else depths[:, None].expand_as(peaks)).argsort(dim=0, stable=True)
    transmittances = (1 - alphas.gather(0, ranks)).cumprod(0).gather(0, ranks.argsort(0)) / (1 - alphas)
    weights = (alphas * transmittances).T.unflatten(0, (camera.height, camera.width))
    # The median depth is that of the last Gaussian which a ray meets while it is under half opaque.
    last = transmittances.where((transmittances > 0.5) & (alphas > 0), 2).argmin(0, keepdim=True)
    depth, opacity = peaks.gather(0, last).view(weights.shape[:2]), weights.sum(2)
    colours = _colours(gaussians, camera)
    if linear_light:
        colours = torch.where(colours < 0.04045, colours / 12.92, ((colours + 0.055) / 1.055) ** 2.4)
    return RenderOutput(weights @ colours, opacity, depth * (opacity > 0))


def _project(gaussians: Gaussians, camera: Camera, to_camera: Tensor) -> tuple[Tensor, Tensor]:
    """Return the centres [n, 2] in pixels, and the covariances [n, 3, 3] of pixel x, y and camera z, by EWA."""
    lens = named_coefficients(camera.distortion)

    def to_pixel(point: Tensor) -> Tensor:
        local = to_camera[:, :3] @ point + to_camera[:, 3]
        x, y = local[:2] if camera.orthographic else local[:2] / local[2]
        r2 = x * x + y * y
        radial = 1 + lens["k1"] * r2 + lens["k2"] * r2**2 + lens["k3"] * r2**3 + lens["k8"] * r2**4
        radial = radial / (1 + lens["k4"] * r2 + lens["k5"] * r2**2 + lens["k6"] * r2**3)
        u = x * radial + 2 * lens["p1"] * x * y + lens["p2"] * (r2 + 2 * x * x)
        v = y * radial + 2 * lens["p2"] * x * y + lens["p1"] * (r2 + 2 * y * y)
        return torch.stack([u * camera.focal_x + camera.centre_x, v * camera.focal_y + camera.centre_y, local[2]])

    rotations = torch.stack([torch.stack(row, 1) for row in rotation_matrix(*gaussians.rotations.T)], 1)
    axes = torch.vmap(torch.func.jacrev(to_pixel))(gaussians.positions) @ rotations * gaussians.scales[:, None]
    return torch.vmap(to_pixel)(gaussians.positions)[:, :2], axes @ axes.mT


def _colours(gaussians: Gaussians, camera: Camera) -> Tensor:
    """A Gaussian is not moved for the sake of its colour, so the directions have no gradient."""
    positions = gaussians.positions.detach()
    directions = normalize(positions - positions.new_tensor(camera.position))
    if camera.orthographic:
        directions = positions.new_tensor(camera.forward).expand_as(positions)
    basis = torch.stack([torch.full_like(positions[:, 0], DC), *sh_basis(*directions.T)], 1)
    return (0.5 + (basis[..., None] * gaussians.harmonics).sum(1)).clamp_min(0)

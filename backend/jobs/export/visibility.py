"""Which of a surface's vertices the training cameras see, and in what colour."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ....datasets.cameras import Camera
from ...core.projection import project_points
from ...core.rays import Rays
from ...fields.ray_field import RayField
from ...runtime.events import Job, ProgressCounter
from .surface import Flags, Floats

VIEWS = 32
LIFT = 2.0  # in lattice spacings: a vertex is seen if a point this far off the surface is in the open
PIXEL = 1.5  # in lattice spacings: wide enough that a surface leaves a vertex in every pixel that it covers
SEEN = 2.0  # added to the cosine of a camera that sees a vertex, so that it beats any that does not
GRAZING = 0.25  # the cosine under which a camera sees more of the outline than of the surface
LARGEST_IMAGE = 1024
RAYS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class VertexVisibility:
    seen: Flags  # [vertices]
    clear: Flags  # [vertices]: seen squarely enough for their colour to be trusted
    sight: Floats  # [vertices, 3]: the unit direction in which the most nearly head-on camera looks at each


def vertex_visibility(
    vertices: Floats, normals: Floats, cameras: list[Camera], spacing: float, device: torch.device
) -> VertexVisibility:
    """From depth maps of the vertices themselves, which costs the same for every kind of field. Cameras are placed."""
    points, outward = (torch.from_numpy(values.T.copy()).to(device) for values in (vertices, normals))
    lifted = points + LIFT * spacing * outward
    chosen = _spread(cameras)
    best, best_view = torch.full_like(points[0], -math.inf), torch.zeros_like(points[0], dtype=torch.long)
    for number, camera in enumerate(chosen):
        sight = _sight(camera, points)
        facing = (sight * outward).sum(0).neg_() * sight.square().sum(0).rsqrt_()
        score = facing + SEEN * ((facing > 0) & _in_the_open(camera, points, lifted, spacing))
        best_view.masked_fill_(score > best, number)
        best = best.maximum(score)
    sight = torch.empty_like(points)
    for number, camera in enumerate(chosen):
        sight[:, best_view == number] = _sight(camera, points[:, best_view == number])
    directions = torch.nn.functional.normalize(sight.T).cpu().numpy()
    return VertexVisibility((best > SEEN).cpu().numpy(), (best > SEEN + GRAZING).cpu().numpy(), directions)


def vertex_colours(field: RayField, vertices: Floats, sight: Floats, spacing: float) -> Job[NDArray[np.uint8]]:
    """sRGB [vertices, 3]: what a short ray sees at each. From a direction that no camera had, it is a guess."""
    points, directions = (torch.from_numpy(values).to(field.hardware.device) for values in (vertices, sight))
    rays = Rays.between(points - 2 * spacing * directions, directions, 0.0, 10 * spacing)
    parts, counter = [], ProgressCounter("Colouring", math.ceil(len(rays) / RAYS_AT_ONCE))
    for start in range(0, len(rays), RAYS_AT_ONCE):
        parts.append(field.render_rays(field.space.warp_rays(rays[start : start + RAYS_AT_ONCE])).straight_rgba())
        yield counter.advance()
    return torch.cat(parts)[:, :3].cpu().numpy()


def _spread(cameras: list[Camera]) -> list[Camera]:
    """Those that stand farthest apart, so that the lowest and the highest are among them."""
    positions = np.array([camera.position for camera in cameras])
    distances, chosen = np.full(len(cameras), np.inf), []
    for _ in range(min(VIEWS, len(cameras))):
        chosen.append(cameras[distances.argmax()])
        distances = np.minimum(distances, np.linalg.norm(positions - chosen[-1].position, axis=1))
    return chosen


def _sight(camera: Camera, points: Tensor) -> Tensor:
    if camera.orthographic:
        return points.new_tensor(camera.forward)[:, None].expand_as(points)
    return points - points.new_tensor(camera.position)[:, None]


def _in_the_open(camera: Camera, points: Tensor, lifted: Tensor, spacing: float) -> Tensor:
    """Whether each of `lifted` [3, n] is in frame and nearer than all the `points` in its pixel."""
    middle = float(
        ((points[:, ::64].T - points.new_tensor(camera.position)) @ points.new_tensor(camera.forward)).median()
    )
    footprint = (1 if camera.orthographic else max(middle, spacing)) / camera.focal_x
    shrink = max(PIXEL * spacing / footprint, max(camera.width, camera.height) / LARGEST_IMAGE)
    width, height = math.ceil(camera.width / shrink), math.ceil(camera.height / shrink)

    def pixels_and_depths(places: Tensor) -> tuple[Tensor, Tensor]:
        """Lens distortion is ignored: it moves a point and what hides it alike."""
        x, y, depth = project_points(camera.pinhole, places)
        # A border of one pixel collects all that is out of frame.
        column = x.div_(shrink).add_(1).clamp_(0, width + 1).long()
        row = y.div_(shrink).add_(1).clamp_(0, height + 1).long()
        return row.mul_(width + 2).add_(column).mul_(depth > 0), depth

    nearest = points.new_full((height + 2, width + 2), -math.inf)
    nearest[1:-1, 1:-1] = math.inf
    nearest = nearest.view(-1).scatter_reduce_(0, *pixels_and_depths(points), "amin")
    pixels, depths = pixels_and_depths(lifted)
    return depths < nearest[pixels]

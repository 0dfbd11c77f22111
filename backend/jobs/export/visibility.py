"""Which vertices of a mesh the training cameras see, by a z-buffer test, and the colours that they see there."""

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
from .density_grid import spread_out_cameras
from .mesh import Bools, Floats
from .sample_counts import samples_whole_rays, with_samples

MAX_CAMERAS = 32
NORMAL_OFFSET = 2.0  # in grid spacings. A vertex is tested this far along its normal, so that it does not hide itself
Z_BUFFER_PIXEL_SIZE = 1.5  # in grid spacings. At this size a surface has a vertex in every pixel that it covers
MAX_Z_BUFFER_SIDE = 1024
DEPTH_SAMPLES = 4096  # this many vertices are enough to find how far the surface is from a camera
VISIBLE_BONUS = 2.0  # added to the score of a camera that sees a vertex, so that it beats any camera that does not
GRAZING_COSINE = 0.25  # below this, a camera sees more of the silhouette than of the surface
RAYS_PER_CHUNK, SLOW_RAYS_PER_CHUNK = 1 << 16, 1 << 10  # the second is for `paper`
COLOUR_SAMPLES = 10  # one for each grid spacing of a ray


@dataclass(frozen=True)
class VertexVisibility:
    visible: Bools  # [vertices]
    non_grazing: Bools  # [vertices]: whether a camera sees the vertex squarely enough for its colour to be trusted
    viewdirs: Floats  # [vertices, 3], from the camera that sees each vertex most nearly head-on


def vertex_visibility(
    vertices: Floats, normals: Floats, cameras: list[Camera], spacing: float, device: torch.device
) -> VertexVisibility:
    """Find the best camera for each vertex, and whether it sees the vertex. `cameras` are in the field's coordinates.

    The z-buffers are made from the vertices and not rendered by the field, so they cost the same for any kind of field.
    """
    points, outward = (torch.from_numpy(values.T.copy()).to(device) for values in (vertices, normals))  # [3, vertices]
    offset_points = points + NORMAL_OFFSET * spacing * outward
    chosen = spread_out_cameras(cameras, MAX_CAMERAS)
    best_score, best_camera = torch.full_like(points[0], -math.inf), torch.zeros_like(points[0], dtype=torch.long)
    for index, camera in enumerate(chosen):
        directions = _ray_directions(camera, points)
        cosine = (directions * outward).sum(0).neg_() * directions.square().sum(0).rsqrt_()
        score = cosine + VISIBLE_BONUS * ((cosine > 0) & _passes_depth_test(camera, points, offset_points, spacing))
        best_camera.masked_fill_(score > best_score, index)
        best_score = best_score.maximum(score)
    directions = torch.empty_like(points)
    for index, camera in enumerate(chosen):
        directions[:, best_camera == index] = _ray_directions(camera, points[:, best_camera == index])
    viewdirs = torch.nn.functional.normalize(directions.T).cpu().numpy()
    visible, non_grazing = best_score > VISIBLE_BONUS, best_score > VISIBLE_BONUS + GRAZING_COSINE
    return VertexVisibility(visible.cpu().numpy(), non_grazing.cpu().numpy(), viewdirs)


def vertex_colours(field: RayField, vertices: Floats, viewdirs: Floats, spacing: float) -> Job[NDArray[np.uint8]]:
    """Render a short ray through each vertex, and return the sRGB colours [vertices, 3].

    `viewdirs` should come from training cameras, since the field only guesses the colour from any other direction.
    """
    points, directions = (torch.from_numpy(values).to(field.hardware.device) for values in (vertices, viewdirs))
    rays = Rays.between(points - 2 * spacing * directions, directions, 0.0, 10 * spacing)
    size = SLOW_RAYS_PER_CHUNK if samples_whole_rays(field) else RAYS_PER_CHUNK
    field = with_samples(field, COLOUR_SAMPLES)
    chunks, counter = [], ProgressCounter("Colouring", math.ceil(len(rays) / size))
    for start in range(0, len(rays), size):
        chunks.append(field.render_rays(field.space.warp_rays(rays[start : start + size])).straight_rgba())
        yield counter.advance()
    return torch.cat(chunks)[:, :3].cpu().numpy()


def _ray_directions(camera: Camera, points: Tensor) -> Tensor:
    """Return the directions [3, n] of the camera's rays through `points` [3, n]. They are not normalised."""
    if camera.orthographic:
        return points.new_tensor(camera.forward)[:, None].expand_as(points)
    return points - points.new_tensor(camera.position)[:, None]


def _passes_depth_test(camera: Camera, occluders: Tensor, queries: Tensor, spacing: float) -> Tensor:
    """Return whether each of `queries` [3, n] is in the image, and nearer than all `occluders` [3, n] in its pixel."""
    sample = occluders[:, :: math.ceil(occluders.shape[1] / DEPTH_SAMPLES)].T.cpu().numpy()
    in_frame = sample[camera.sees(sample)]
    median_depth = float(np.median((in_frame - camera.position) @ camera.forward)) if len(in_frame) else 0.0
    pixel_size = (1 if camera.orthographic else max(median_depth, spacing)) / camera.focal_x
    downscale = max(Z_BUFFER_PIXEL_SIZE * spacing / pixel_size, max(camera.width, camera.height) / MAX_Z_BUFFER_SIDE)
    width, height = math.ceil(camera.width / downscale), math.ceil(camera.height / downscale)

    def pixels_and_depths(points: Tensor) -> tuple[Tensor, Tensor]:
        # Lens distortion is ignored, because it moves a point and its occluders alike.
        x, y, depth = project_points(camera.pinhole, points)
        # Points outside the image or behind the camera fall in a border of one pixel, where the test always fails.
        column = x.div_(downscale).add_(1).clamp_(0, width + 1).long()
        row = y.div_(downscale).add_(1).clamp_(0, height + 1).long()
        return row.mul_(width + 2).add_(column).mul_(depth > 0), depth

    z_buffer = occluders.new_full((height + 2, width + 2), -math.inf)
    z_buffer[1:-1, 1:-1] = math.inf
    z_buffer = z_buffer.view(-1).scatter_reduce_(0, *pixels_and_depths(occluders), "amin")
    pixels, depths = pixels_and_depths(queries)
    return depths < z_buffer[pixels]

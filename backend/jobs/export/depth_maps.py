"""Depth and colour, rendered from the training cameras' poses. They stand in for a density that a field lacks.

Positions and lengths are in the field's coordinates: after the scene space's similarity, but before its warp.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import quadrants as qd
import torch
from torch import Tensor
from torch.nn.functional import pad

from ....datasets.cameras import Array, Camera
from ...core.projection import SIZE, project
from ...core.rays import Rays, image_rays
from ...fields.base import Field
from ...runtime.events import Job, Progress, ProgressCounter
from ...runtime.kernels import Floats2
from .density_grid import PROBE_SIZE, spread_out_cameras, with_mean_side
from .mesh import Bools
from .subject_box import OrientedBox

MAX_VIEWS = 64
PIXELS_PER_VOXEL = 1.5  # the ratio of a map's side to the grid's resolution
MAX_SIDE = 768
WINDOW_MARGIN = 0.1  # of the box's size in a view, since the mesh may lie a little outside the box
PROBE_STRIDE = 4  # the probe renders this many times finer than it samples, so that few of its pixels lie on edges
NO_SURFACE = 1e9  # the depth of a transparent pixel, which shows that all the space along its ray is empty
MIN_SOLID_COSINE = 0.1  # a pixel with less lies on an edge, and its depth is between those of two surfaces
DEPTH, COSINE = 0, 1  # the channels of a depth map


@dataclass(frozen=True)
class DepthMaps:
    cameras: list[Camera]
    surfaces: Tensor  # [views, side, side, 2]: camera z, and the cosine of the angle at which the surface is seen
    colours: Tensor  # [views, side, side], int32: the bytes of straight RGBA


def probe_depths(field: Field, cameras: list[Camera]) -> Job[tuple[Array, Bools]]:
    """Return some thousands of points [n, 3] that the dataset's `cameras` see, and which are not in thin air."""
    views, side = PROBE_SIZE
    chosen, samples = spread_out_cameras(cameras, views), []
    counter = ProgressCounter("Finding the subject", len(chosen))
    yield Progress(counter.stage, 0.0)
    for camera in chosen:
        small = with_mean_side(camera, side * PROBE_STRIDE)
        samples.append(surface_points(field.space.to_field(small), _render(field, small, 1.0)[0], PROBE_STRIDE))
        yield counter.advance()
    points, is_solid = (torch.cat(values).cpu() for values in zip(*samples, strict=True))
    return points.double().numpy(), is_solid.numpy()


def render_depth_maps(
    field: Field, cameras: list[Camera], box: OrientedBox, resolution: int, threshold: float
) -> Job[DepthMaps]:
    """Render `box` from some of the dataset's `cameras`. Each view is cropped to the box, and resized to a square."""
    corners = box.box.corners(np.linalg.inv(field.space.dataset_to_field) @ box.to_field)
    side, device = min(math.ceil(PIXELS_PER_VOXEL * resolution), MAX_SIDE), field.hardware.device
    windows = [window for camera in cameras if (window := _window_on(corners, camera))]
    chosen = [window.resized(side, side) for window in spread_out_cameras(windows, MAX_VIEWS)]
    surfaces = torch.empty(len(chosen), side, side, 2, device=device)
    colours = torch.empty(len(chosen), side, side, dtype=torch.int32, device=device)
    counter = ProgressCounter("Rendering depth", len(chosen))
    for view, camera in enumerate(chosen):
        surfaces[view], colours[view] = _render(field, camera, threshold)
        yield counter.advance()
    return DepthMaps([field.space.to_field(camera) for camera in chosen], surfaces, colours)


def surface_points(camera: Camera, surface: Tensor, stride: int) -> tuple[Tensor, Tensor]:
    """Return the points [n, 3] of the opaque pixels in every `stride`th row and column, and which are solid."""
    rays = image_rays(camera, 0.0, 0.0, surface.device).packed.view(camera.height, camera.width, -1)
    rays, surface = rays[::stride, ::stride].flatten(0, 1), surface[::stride, ::stride].flatten(0, 1)
    points, is_opaque = Rays(rays).at(surface[:, DEPTH, None])[:, 0], surface[:, DEPTH] < NO_SURFACE
    return points[is_opaque], surface[is_opaque, COSINE] > MIN_SOLID_COSINE


@qd.func
def look_up(cameras: Floats2, view: int, x: float, y: float, z: float) -> tuple:
    """Return the index of a point's pixel among those of all the maps, or -1 out of frame, and its camera z."""
    u, v, depth, _scale, _valid = project(cameras, view, x, y, z)
    side, pixel = cameras[view, SIZE], -1
    if depth > 0 and 0 <= u < side and 0 <= v < side:
        pixel = (view * int(side) + int(v)) * int(side) + int(u)
    return pixel, depth


def _window_on(corners: Array, camera: Camera) -> Camera | None:
    """Crop a camera's frame to a box, and drop its distortion. Returns None if the box is out of frame."""
    camera, in_front = camera.pinhole, (corners - camera.position) @ camera.forward > 0
    if not in_front.all():
        return camera if in_front.any() else None
    pixels = camera.project(corners)
    margin, size = WINDOW_MARGIN * np.ptp(pixels, axis=0), [camera.width, camera.height]
    left, top = np.floor(pixels.min(0) - margin).clip(0, size).astype(int).tolist()
    right, bottom = np.ceil(pixels.max(0) + margin).clip(0, size).astype(int).tolist()
    if left == right or top == bottom:
        return None
    centre_x, centre_y = camera.centre_x - left, camera.centre_y - top
    return replace(camera, width=right - left, height=bottom - top, centre_x=centre_x, centre_y=centre_y)


def _render(field: Field, camera: Camera, threshold: float) -> tuple[Tensor, Tensor]:
    """Return one view's `surfaces` and `colours`. `threshold` scales the optical depth that makes a pixel opaque."""
    image, camera = field.render(camera), field.space.to_field(camera)
    depth = (image.depth * field.space.scale).where(image.opacity > 1 - 0.5**threshold, NO_SURFACE)
    # A slope is the change of depth between pixels, over a pixel's width at that depth.
    slopes = torch.hypot(_step(depth) * camera.focal_x, _step(depth.T).T * camera.focal_y)
    cosine = (1 + (slopes if camera.orthographic else slopes / depth).square()).rsqrt()
    return torch.stack([depth, cosine], 2), image.straight_rgba().view(torch.int32)[..., 0]


def _step(depth: Tensor) -> Tensor:
    """Return the change of depth at each pixel, along its row.

    At an edge it is large for the pixel that blends two surfaces and for the first pixel of the farther one, but not
    for the last pixel of the nearer one. So no view carves into an outline, and thin parts keep their votes.
    """
    padded = pad(depth, (1, 1), "replicate")
    behind_left, behind_right = depth - padded[:, :-2], depth - padded[:, 2:]
    return behind_left.maximum(behind_right).abs()

"""Frames of a field: 8-bit RGBA with depth, and normals that are estimated from the depth."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import avg_pool2d, normalize

from ...datasets.cameras import Array, Camera, focus_point, similarity_from
from ..core.rays import RenderOutput, image_rays
from ..core.scene_space import NO_FAR_BOUND
from ..fields.base import Field
from ..io.images import Pixels
from ..protocol.frame import Frame
from ..runs.run import Run
from ..runtime.devices import Hardware

MAX_BAND_PIXELS, MAX_RASTERISED_PIXELS = 1 << 20, 1 << 23
BAND_ALIGNMENT = 16  # fields render square tiles best, so a band has a multiple of this many rows where it can
NORMAL_SMOOTHING = 5  # in pixels, since a field's depth is rough on the scale of its voxels
NORMAL_REACH = NORMAL_SMOOTHING // 2 + 1  # a normal depends on depths up to this many pixels away
NORMAL_BAND_PIXELS = 1 << 19  # estimating normals takes about 150 bytes a pixel


@dataclass(frozen=True)
class Renderer:
    """Cameras, depths and normals are in the dataset's coordinates."""

    field: Field
    depth_range: tuple[float, float] | None = None  # replaces the near and far of the field's space

    @classmethod
    def from_run(cls, run: Run, hardware: Hardware) -> Self:
        return cls(run.read_field(hardware))

    @property
    def hardware(self) -> Hardware:
        return self.field.hardware

    def with_depth_range_for(self, camera: Camera, training_cameras: list[Camera]) -> Self:
        """Shift the fixed near and far of a `paper` run for a camera nearer or farther than the training ones."""
        space = self.field.space
        if space.warp or space.far >= NO_FAR_BOUND:
            return self
        focus = focus_point(training_cameras)
        trained = [float((focus - each.position) @ each.forward) for each in training_cameras]
        depth = -float(np.linalg.solve(camera.camera_to_world, [*focus, 1])[2])  # a viewport's camera may be sheared
        shift = (depth - min(max(depth, 0.9 * min(trained)), 1.1 * max(trained))) * space.scale
        return replace(self, depth_range=(max(space.near + shift, 0.0), max(space.far + shift, 0.0)))

    def rgba(self, camera: Camera) -> Pixels:
        return self.frame(camera).rgba

    def frame(self, camera: Camera, normals: bool = False, crop: Array | None = None) -> Frame:
        frame = Frame.from_bands(list(self.bands(camera, crop)))
        return replace(frame, normals=self.normals(camera, frame)) if normals else frame

    def bands(self, camera: Camera, crop: Array | None = None, max_pixels: int = MAX_BAND_PIXELS) -> Iterator[Frame]:
        """Render the frame in horizontal bands, from the top down. `crop` is as in `Field.render`."""
        space, top = self.field.space, 0
        # A rasteriser goes through all of its Gaussians for each band, so it takes as few as memory allows.
        max_pixels, alignment = (
            (MAX_RASTERISED_PIXELS, 1) if self.field.renders_whole_images else (max_pixels, BAND_ALIGNMENT)
        )
        while rows := min(max(1, max_pixels // camera.width), camera.height - top):
            rows -= rows % min(rows, alignment)
            image = self.field.render(_band_camera(camera, top, rows), crop, self.depth_range)
            if space.opaque and crop is None:
                image = RenderOutput(image.over(space.background), torch.ones_like(image.opacity), image.depth)
            yield Frame(image.straight_rgba().cpu().numpy(), image.depth.contiguous().cpu().numpy())
            top += rows

    def normals(self, camera: Camera, frame: Frame) -> NDArray[np.float32]:
        """Estimate normals from a frame's depth. That works for any field, and the two always agree."""
        # Normals do not depend on where the camera is, and float32 is most precise near the origin.
        centred = camera.transformed(similarity_from(1.0, -camera.position))
        normals, rows = np.empty((*frame.depth.shape, 3), np.float32), max(1, NORMAL_BAND_PIXELS // camera.width)
        for top in range(0, camera.height, rows):
            first = max(top - NORMAL_REACH, 0)
            depth = torch.from_numpy(frame.depth[first : top + rows + NORMAL_REACH]).to(self.hardware.device)
            rays = image_rays(_band_camera(centred, first, len(depth)), 0.0, 0.0, self.hardware.device)
            points, directions = rays.at(depth.view(-1, 1)), rays.directions.contiguous()
            band = _normals_from_points(points.view(*depth.shape, 3), directions.view(*depth.shape, 3), depth > 0)
            normals[top : top + rows] = band[top - first :][:rows].cpu().numpy()
        return normals


def _band_camera(camera: Camera, top: int, rows: int) -> Camera:
    return replace(camera, height=rows, centre_y=camera.centre_y - top)


def _normals_from_points(points: Tensor, directions: Tensor, hit: Tensor) -> Tensor:
    """Return unit normals [h, w, 3] that face against the rays' `directions`. They are zero where nothing was `hit`."""
    known = points.where(hit[..., None], torch.nan)
    rough = normalize(torch.linalg.cross(_tangent(known, 0), _tangent(known, 1)).nan_to_num(), dim=2, eps=1e-30)
    rough *= -(rough * directions).sum(2, keepdim=True).sign()
    smooth = avg_pool2d(rough.permute(2, 0, 1), NORMAL_SMOOTHING, 1, NORMAL_SMOOTHING // 2).permute(1, 2, 0)
    # An isolated pixel has no tangents, and is made to face the camera.
    return normalize(smooth.where(smooth.any(2, keepdim=True), -directions), dim=2) * hit[..., None]


def _tangent(points: Tensor, axis: int) -> Tensor:
    """Return the difference to the nearer of the two neighbours, so that no tangent spans the gap between surfaces."""
    border = torch.full_like(points.narrow(axis, 0, 1), torch.nan)
    before, after = points.diff(dim=axis, prepend=border), points.diff(dim=axis, append=border)
    lengths = [step.norm(dim=2, keepdim=True).nan_to_num(torch.inf) for step in (before, after)]
    return before.where(lengths[0] < lengths[1], after)

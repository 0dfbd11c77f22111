"""Pictures of a trained run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import avg_pool2d, normalize

from ...datasets.cameras import Array, Camera, focus_point
from ..core.field import Field, RenderOutput
from ..core.rays import Rays, image_rays
from ..core.scene_space import UNLIMITED, SceneSpace, Vector
from ..io.images import Pixels
from ..protocol.frame import Frame
from ..runs.run import Run
from ..runtime.devices import Hardware

RAYS_AT_ONCE = 1 << 20
STRIP = 16  # rows. Rays that follow each other then form squares, and read much the same part of a grid


@dataclass(frozen=True)
class Renderer:
    """Cameras, depth and normals are in the dataset's frame."""

    field: Field
    space: SceneSpace
    hardware: Hardware

    @classmethod
    def of(cls, run: Run, hardware: Hardware) -> Self:
        return cls(run.read_field(hardware), run.config.space, hardware)

    def following(self, camera: Camera, training: list[Camera]) -> Self:
        """The released recipe samples between two fixed depths. They follow a camera that is nearer or farther."""
        space = self.space
        if space.ndc or space.unbounded or space.far >= UNLIMITED:
            return self
        focus = focus_point(training)
        usual = [float((focus - each.position) @ each.forward) for each in training]
        depth = -float(np.linalg.solve(camera.camera_to_world, [*focus, 1])[2])  # a viewport's may be sheared
        shift = (depth - min(max(depth, 0.9 * min(usual)), 1.1 * max(usual))) * space.scale
        return replace(self, space=replace(space, near=max(space.near + shift, 0.0), far=max(space.far + shift, 0.0)))

    def rays(self, camera: Camera, strip: int = 1) -> Rays:
        """After the space's similarity, but before its warp."""
        return image_rays(self.space.place(camera), self.space.near, self.space.far, self.hardware.device, strip)

    def picture(self, camera: Camera) -> Pixels:
        return self.frame(camera).rgba

    def frame(self, camera: Camera, normals: bool = False, crop: Array | None = None) -> Frame:
        frame = Frame.stacked(list(self.bands(camera, crop)))
        return replace(frame, normals=self.normals(camera, frame)) if normals else frame

    def bands(self, camera: Camera, crop: Array | None = None, rays_at_once: int = RAYS_AT_ONCE) -> Iterator[Frame]:
        """The frame from the top down. `crop` [4, 4] maps the part to show onto the cube from -1 to 1."""
        top = 0
        while rows := min(max(1, rays_at_once // camera.width), camera.height - top):
            strip = min(rows, STRIP)
            band = replace(camera, height=rows - rows % strip, centre_y=camera.centre_y - top)
            rays, top = self.rays(band, strip), top + band.height
            rendered = self.field.render(self.space.warp(rays)) if crop is None else self._cropped(rays, crop)
            depth = self.space.camera_depth(rays, rendered.depth).where(rendered.depth > 0, 0)
            if self.space.opaque and crop is None:
                rendered = _filled(rendered, self.space.background)
            rgba = _image(straight_rgba(rendered).view(torch.int32), band.width, strip)
            yield Frame(rgba[..., None].view(np.uint8), _image(depth, band.width, strip))

    def normals(self, camera: Camera, frame: Frame) -> NDArray[np.float32]:
        rays = image_rays(camera, 0.0, 0.0, self.hardware.device)
        depth = torch.from_numpy(frame.depth).to(self.hardware.device)
        points, sight = (
            each.view(*depth.shape, 3) for each in (rays.at(depth.view(-1, 1)), rays.directions.contiguous())
        )
        return normals_from_points(points, sight, depth > 0).cpu().numpy()

    def _cropped(self, rays: Rays, crop: Array) -> RenderOutput:
        to_cube = rays.packed.new_tensor(crop @ np.linalg.inv(self.space.dataset_to_field))[:3]
        origins, directions = rays.origins @ to_cube[:, :3].T + to_cube[:, 3], rays.directions @ to_cube[:, :3].T
        slowness = 1 / directions.where(directions != 0, 1e-20)
        first, second = (-1 - origins) * slowness, (1 - origins) * slowness
        rays.near.clamp_(min=first.minimum(second).amax(1, keepdim=True))
        rays.far.clamp_(max=first.maximum(second).amin(1, keepdim=True))
        hits = (rays.near < rays.far)[:, 0].nonzero()[:, 0]
        whole = rays.packed.new_zeros(len(rays), 5)
        if len(hits):
            inside = self.field.render(self.space.warp(rays[hits]))
            whole[hits] = torch.column_stack([inside.colour, inside.opacity, inside.depth])
        return RenderOutput(whole[:, :3], whole[:, 3], whole[:, 4])


def straight_rgba(rendered: RenderOutput) -> Tensor:
    """[rays, 4] bytes."""
    opacity = rendered.opacity[:, None]
    return torch.cat([rendered.colour / opacity.clamp_min(1e-6), opacity], 1).clamp_(0, 1).mul_(255).round_().byte()


def _filled(rendered: RenderOutput, background: Vector) -> RenderOutput:
    colour = rendered.colour + (1 - rendered.opacity[:, None]) * rendered.colour.new_tensor(background)
    return RenderOutput(colour, torch.ones_like(rendered.opacity), rendered.depth)


def _image(values: Tensor, width: int, strip: int) -> NDArray:
    return values.reshape(-1, width, strip).transpose(1, 2).contiguous().view(-1, width).cpu().numpy()


SMOOTHING = 5  # pixels across; a field's depth is rough on the scale of its cells


def normals_from_points(points: Tensor, sight: Tensor, seen: Tensor) -> Tensor:
    """Unit normals [h, w, 3] that face against `sight` [h, w, 3], at `points` [h, w, 3]. Zero where not `seen`."""
    known = points.where(seen[..., None], torch.nan)
    rough = normalize(torch.linalg.cross(_tangent(known, 0), _tangent(known, 1)).nan_to_num(), dim=2, eps=1e-30)
    rough *= -(rough * sight).sum(2, keepdim=True).sign()
    smooth = avg_pool2d(rough.permute(2, 0, 1), SMOOTHING, 1, SMOOTHING // 2).permute(1, 2, 0)
    # A lone pixel has no tangents, and faces the camera.
    return normalize(smooth.where(smooth.any(2, keepdim=True), -sight), dim=2) * seen[..., None]


def _tangent(points: Tensor, axis: int) -> Tensor:
    """The step to the nearer neighbour, so that no tangent spans the gap between two surfaces."""
    border = torch.full_like(points.narrow(axis, 0, 1), torch.nan)
    before, after = points.diff(dim=axis, prepend=border), points.diff(dim=axis, append=border)
    lengths = [step.norm(dim=2, keepdim=True).nan_to_num(torch.inf) for step in (before, after)]
    return before.where(lengths[0] < lengths[1], after)

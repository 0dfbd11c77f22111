"""Pictures of a trained run."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from ..datasets.cameras import Camera
from .devices import Hardware
from .field import Field, Rendered
from .images import Pixels
from .rays import Rays, image_rays
from .runs import Run
from .space import SceneSpace

RAYS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Renderer:
    field: Field
    space: SceneSpace
    hardware: Hardware

    @classmethod
    def of(cls, run: Run, hardware: Hardware) -> Self:
        return cls(run.read_field(hardware), run.config.space, hardware)

    def rays(self, camera: Camera) -> Rays:
        """For a camera in the dataset's frame: after the space's similarity, but before its warp."""
        return image_rays(self.space.place(camera), self.space.near, self.space.far, self.hardware.device)

    def picture(self, camera: Camera) -> Pixels:
        return _image(camera, [straight_rgba(rendered) for _, rendered in self._parts(camera)])

    def picture_and_depth(self, camera: Camera) -> tuple[Pixels, NDArray[np.float32]]:
        """Depth is camera z in the dataset's units, and 0 where a ray met nothing."""
        parts = self._parts(camera)
        depths = [self.space.camera_depth(rays, result.depth) * (result.depth > 0) for rays, result in parts]
        return _image(camera, [straight_rgba(rendered) for _, rendered in parts]), _image(camera, depths)

    def _parts(self, camera: Camera) -> list[tuple[Rays, Rendered]]:
        rays = self.rays(camera)
        parts = [rays[start : start + RAYS_AT_ONCE] for start in range(0, len(rays), RAYS_AT_ONCE)]
        return [(part, self.field.render(self.space.warp(part))) for part in parts]


def straight_rgba(rendered: Rendered) -> torch.Tensor:
    """[rays, 4] bytes."""
    opacity = rendered.opacity[:, None]
    return torch.cat([rendered.colour / opacity.clamp_min(1e-6), opacity], 1).clamp_(0, 1).mul_(255).round_().byte()


def _image(camera: Camera, parts: list[torch.Tensor]) -> NDArray:
    return torch.cat(parts).unflatten(0, (camera.height, camera.width)).cpu().numpy()

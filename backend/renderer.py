"""Pictures of a trained run."""

from dataclasses import dataclass
from typing import Self

import torch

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
        """In the field's space, for a camera in the dataset's frame."""
        camera = camera.transformed(self.space.dataset_to_field)
        return image_rays(camera, self.space.near, self.space.far, self.hardware.device)

    def picture(self, camera: Camera) -> Pixels:
        rays = self.rays(camera)
        parts = [
            straight_rgba(self.field.render(rays[at : at + RAYS_AT_ONCE])) for at in range(0, len(rays), RAYS_AT_ONCE)
        ]
        return torch.cat(parts).view(camera.height, camera.width, 4).cpu().numpy()


def straight_rgba(rendered: Rendered) -> torch.Tensor:
    """[rays, 4] bytes."""
    opacity = rendered.opacity[:, None]
    return torch.cat([rendered.colour / opacity.clamp_min(1e-6), opacity], 1).clamp_(0, 1).mul_(255).round_().byte()

"""The one scene space: how a dataset's frame maps into a field's."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ...datasets.cameras import Array, Camera, similarity_from
from .rays import Rays, camera_table, pixel_rays

Vector = tuple[float, float, float]

HALF_EXTENT = 1.2  # the size of the paper's subjects, for which its encoding's frequencies were chosen
UNLIMITED = 1e9


@dataclass(frozen=True)
class SceneSpace:
    """A similarity, rotation @ (point - centre) * scale, then perhaps a warp. The bounds apply after both."""

    centre: Vector = (0.0, 0.0, 0.0)
    scale: float = 1.0
    low: Vector = (-1.5, -1.5, -1.5)
    high: Vector = (1.5, 1.5, 1.5)
    near: float = 0.0
    far: float = UNLIMITED
    ndc: tuple[float, float] | None = None  # normalised device coordinates: focal length over half the width and height
    pixel_shift: float = 0.0  # of the principal point, for weights that were trained on whole pixel coordinates
    rotation: tuple[Vector, Vector, Vector] = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
    ndc_depth: float = 2.0  # the length along z that they give to all of disparity
    unbounded: bool = False  # the field contracts what lies beyond the bounds, which then hold the subject alone
    opaque: bool = False  # so are all the images: a picture's holes are then filled with the background
    background: Vector = (1.0, 1.0, 1.0)  # what the images show where there is nothing

    def __post_init__(self) -> None:
        if self.ndc is not None:  # version 1 of the run format gave the far bound after the warp
            object.__setattr__(self, "far", UNLIMITED)

    @classmethod
    def around(cls, low: Array, high: Array) -> Self:
        """The space that centres a box of the dataset and gives it a standard size."""
        scale = 2 * HALF_EXTENT / float((high - low).max())
        half = (high - low) / 2 * scale
        return cls(vector_from((low + high) / 2), scale, vector_from(-half), vector_from(half))

    def facing_forward(self, cameras: list[Camera], device: torch.device, depth: float = 2.0) -> Self:
        """With normalised device coordinates. Once placed, the cameras must look down -z at a scene beyond z = -1."""
        first = cameras[0]
        space = replace(self, ndc=(2 * first.focal_x / first.width, 2 * first.focal_y / first.height), ndc_depth=depth)
        low, high = space.extent_of(cameras, device)
        return replace(space, low=vector_from(low), high=vector_from(high))

    @property
    def dataset_to_field(self) -> Array:
        """The similarity."""
        turn = np.eye(4)
        turn[:3, :3] = self.rotation
        return turn @ similarity_from(self.scale, -self.scale * np.array(self.centre))

    def place(self, camera: Camera) -> Camera:
        """A camera of the dataset, after the similarity."""
        shifted = replace(
            camera, centre_x=camera.centre_x + self.pixel_shift, centre_y=camera.centre_y + self.pixel_shift
        )
        return shifted.transformed(self.dataset_to_field)

    def warp(self, rays: Rays) -> Rays:
        """The rays of placed cameras, as the field sees them. Normalised coordinates are the paper's appendix C."""
        if self.ndc is None:
            return rays
        slopes = rays.directions[:, :2] / rays.directions[:, 2:].clamp(max=-1e-6)
        on_near_plane = rays.origins[:, :2] - slopes * (1 + rays.origins[:, 2:])
        packed = rays.packed.clone()  # the viewing direction stays the true one
        for axis, zoom in enumerate(self.ndc):
            packed[:, axis] = zoom * on_near_plane[:, axis]
            packed[:, 3 + axis] = -zoom * (slopes[:, axis] + on_near_plane[:, axis])
        packed[:, 2], packed[:, 5] = -1, self.ndc_depth
        # An uncropped ray spans 0 to 1, the whole way from the near plane to infinity.
        ends = rays.origins[:, 2:] + rays.directions[:, 2:].clamp(max=-1e-6) * rays.packed[:, 6:8]
        packed[:, 6:8] = 1 + 1 / ends.clamp(max=-1)
        return Rays(packed)

    def camera_depth(self, rays: Rays, t: Tensor) -> Tensor:
        """Camera z in the dataset's units, for rays before the warp and the field's t along them."""
        if self.ndc is not None:
            t = (1 / (t - 1).clamp(max=-1e-6) - rays.origins[:, 2]) / rays.directions[:, 2].clamp(max=-1e-6)
        return t / self.scale

    def extent_of(self, cameras: list[Camera], device: torch.device) -> tuple[Array, Array]:
        """The box around all that `cameras` see between near and far."""
        corners = [(view, x, y) for view, c in enumerate(cameras) for x in (0, c.width - 1) for y in (0, c.height - 1)]
        table, pixels = (
            camera_table([self.place(camera) for camera in cameras], device),
            torch.tensor(corners, device=device),
        )
        rays = self.warp(pixel_rays(table, pixels[:, 0], pixels[:, 1], pixels[:, 2], self.near, self.far))
        points = rays.at(torch.cat([rays.near, rays.far], 1)).flatten(0, 1).cpu().double().numpy()
        return points.min(0), points.max(0)


def vector_from(values: Array) -> Vector:
    return float(values[0]), float(values[1]), float(values[2])

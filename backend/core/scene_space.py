"""The scene space: how a dataset's coordinates map to a field's, and the scene's bounding box there.

The map is a similarity that centres and scales the scene. A scene that reaches to infinity is then warped into a finite
box, by NDC or by contraction. `data/scene_bounds.py` chooses the space for a dataset.
"""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor

from ...datasets.cameras import Array, Camera, similarity_from
from .projection import camera_table
from .rays import FAR, NEAR, Rays, pixel_rays

Vector = tuple[float, float, float]

HALF_EXTENT = 1.2  # the size of the paper's subjects, for which its encoding's frequencies were chosen
NO_FAR_BOUND = 1e9


@dataclass(frozen=True)
class Ndc:
    """Normalised device coordinates, for a forward-facing scene (appendix C of the NeRF paper).

    The cameras must look down -z at a scene that lies beyond the near plane z = -1.
    """

    focal: tuple[float, float]  # the focal length, divided by half the image's width and by half its height
    z_extent: float = 2.0  # the length along z that the near plane to infinity is mapped to. The paper's is 2
    kind: Literal["ndc"] = "ndc"


@dataclass(frozen=True)
class Contraction:
    """The warp of an unbounded scene: see `contraction.py`. It bends rays, so the field applies it while marching."""

    kind: Literal["contraction"] = "contraction"


@dataclass(frozen=True)
class SceneSpace:
    """A dataset's point maps to rotation @ (point - centre) * scale, and is then warped if there is a `warp`."""

    centre: Vector = (0.0, 0.0, 0.0)
    scale: float = 1.0
    rotation: tuple[Vector, Vector, Vector] = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))
    warp: Ndc | Contraction | None = None
    # The bounding box, after the warp. With contraction it holds only the subject, which is the part left unwarped.
    low: Vector = (-1.5, -1.5, -1.5)
    high: Vector = (1.5, 1.5, 1.5)
    near: float = 0.0  # the range of camera z that rays cover, before the warp
    far: float = NO_FAR_BOUND
    pixel_shift: float = 0.0  # added to the principal point, for weights that were trained on integer pixel coordinates
    background: Vector = (1.0, 1.0, 1.0)  # the colour of a ray that hits nothing
    opaque: bool = False  # the images have no transparency, so renders are composited over the background too

    @classmethod
    def around(cls, low: Array, high: Array) -> Self:
        """Return the space that centres a box of the dataset and scales it to the standard size."""
        scale = 2 * HALF_EXTENT / float((high - low).max())
        half = (high - low) / 2 * scale
        return cls(vector_from((low + high) / 2), scale, low=vector_from(-half), high=vector_from(half))

    def with_ndc(self, cameras: list[Camera], device: torch.device, z_extent: float = 2.0) -> Self:
        """Add the NDC of the first camera, with a bounding box around all that `cameras` see."""
        first = cameras[0]
        space = replace(self, warp=Ndc((2 * first.focal_x / first.width, 2 * first.focal_y / first.height), z_extent))
        low, high = space.frustum_bounds(cameras, device)
        return replace(space, low=vector_from(low), high=vector_from(high))

    @property
    def dataset_to_field(self) -> Array:
        """The similarity [4, 4], without the warp."""
        rotation = np.eye(4)
        rotation[:3, :3] = self.rotation
        return rotation @ similarity_from(self.scale, -self.scale * np.array(self.centre))

    def to_field(self, camera: Camera) -> Camera:
        """Move a camera from the dataset's coordinates to the field's."""
        shifted = replace(
            camera, centre_x=camera.centre_x + self.pixel_shift, centre_y=camera.centre_y + self.pixel_shift
        )
        return shifted.transformed(self.dataset_to_field)

    def crop_in_field(self, crop: Array | None) -> Array | None:
        """Turn a matrix from the dataset's coordinates onto the cube ±1 into one from the field's."""
        return None if crop is None else crop @ np.linalg.inv(self.dataset_to_field)

    def pixel_rays(self, cameras: Tensor, views: Tensor, columns: Tensor, rows: Tensor) -> Rays:
        """Cast warped rays through pixels. `cameras` is a camera table in the field's coordinates."""
        return self.warp_rays(pixel_rays(cameras, views, columns, rows, self.near, self.far))

    def warp_rays(self, rays: Rays) -> Rays:
        """Map rays in the field's coordinates to NDC, if this space has it. Their viewdirs stay the true ones."""
        if not isinstance(self.warp, Ndc):
            return rays
        slopes = rays.directions[:, :2] / rays.directions[:, 2:].clamp(max=-1e-6)
        on_near_plane = rays.origins[:, :2] - slopes * (1 + rays.origins[:, 2:])
        packed = rays.packed.clone()
        for axis, focal in enumerate(self.warp.focal):
            packed[:, axis] = focal * on_near_plane[:, axis]
            packed[:, 3 + axis] = -focal * (slopes[:, axis] + on_near_plane[:, axis])
        packed[:, 2], packed[:, 5] = -1, self.warp.z_extent
        # In NDC, t runs from 0 at the near plane to 1 at infinity. A cropped ray covers a part of that.
        end_z = rays.origins[:, 2:] + rays.directions[:, 2:].clamp(max=-1e-6) * rays.packed[:, NEAR : FAR + 1]
        packed[:, NEAR : FAR + 1] = 1 + 1 / end_z.clamp(max=-1)
        return Rays(packed)

    def camera_depth(self, rays: Rays, t: Tensor) -> Tensor:
        """Convert t along the warped form of `rays` to camera z in the dataset's units."""
        if isinstance(self.warp, Ndc):
            t = (1 / (t - 1).clamp(max=-1e-6) - rays.origins[:, 2]) / rays.directions[:, 2].clamp(max=-1e-6)
        return t / self.scale

    def frustum_bounds(self, cameras: list[Camera], device: torch.device) -> tuple[Array, Array]:
        """Return the bounding box, after the warp, of all that the dataset's `cameras` see between near and far."""
        corners = [(view, x, y) for view, c in enumerate(cameras) for x in (0, c.width - 1) for y in (0, c.height - 1)]
        table = camera_table([self.to_field(camera) for camera in cameras], device)
        rays = self.pixel_rays(table, *torch.tensor(corners, device=device).unbind(1))
        points = rays.at(torch.cat([rays.near, rays.far], 1)).flatten(0, 1).cpu().double().numpy()
        return points.min(0), points.max(0)


def vector_from(values: Array) -> Vector:
    return float(values[0]), float(values[1]), float(values[2])

"""The base of fields that are volume rendered: it draws their batches of rays, and turns cameras into rays."""

import math
from abc import abstractmethod

import torch
from torch import Tensor

from ...datasets.cameras import Array, Camera
from ..core.projection import camera_table
from ..core.rays import Rays, RenderOutput, image_rays, pixel_rays
from ..core.scene_space import SceneSpace
from ..core.state import State, prefixed, section
from ..data.pixel_samplers import Batch, PixelSampler
from ..data.training_images import TrainingImages
from ..runtime.devices import Hardware
from .base import Field, StepResult

# An image's rays are listed column by column, in strips of up to this many rows, whose height must divide the image's.
# Consecutive rays then form square patches, which read nearby voxels.
STRIP_HEIGHT = 16


class RayField(Field):
    """The abstract methods here take rays and points in the field's own coordinates, after any warp to NDC."""

    def __init__(self, space: SceneSpace, hardware: Hardware) -> None:
        super().__init__(space, hardware)
        self.sampler: PixelSampler | None = None
        self._sampler_state: State = {}

    @abstractmethod
    def create_sampler(self, images: TrainingImages, state: State) -> PixelSampler: ...

    @abstractmethod
    def batch_size(self, progress: float) -> int:
        """Return the number of rays that the next step should have."""

    @abstractmethod
    def fit_batch(self, batch: Batch, progress: float, generator: torch.Generator) -> Tensor:
        """Take one optimiser step. Returns each ray's mean squared colour error, which the next step may overwrite."""

    @abstractmethod
    def render_rays(self, rays: Rays) -> RenderOutput: ...

    @abstractmethod
    def density(self, points: Tensor) -> Tensor:
        """Return the density σ [points], per unit of length, at `points` [points, 3]."""

    @abstractmethod
    def model_state(self, resumable: bool) -> State:
        """Return what `state` does, but for the sampler's part."""

    def start_training(self, images: TrainingImages) -> None:
        self.sampler = self.create_sampler(images, self._sampler_state)

    def drop_left_out_views(self) -> None:
        assert self.sampler is not None
        self.sampler.drop_left_out_views()

    def train_step(self, step: int, progress: float, generator: torch.Generator) -> StepResult:
        assert self.sampler is not None
        batch = self.sampler.draw(self.batch_size(progress), step, generator)
        errors = self.fit_batch(batch, progress, generator)
        self.sampler.record_errors(errors)
        return StepResult(errors, batch.targets[:, :3], batch.inverse_sampling_prob, len(errors))

    def state(self, resumable: bool) -> State:
        sampler_state = self.sampler.state() if resumable and self.sampler else {}
        return self.model_state(resumable) | prefixed("sampler", sampler_state)

    def load_sampler_state(self, state: State) -> None:
        """Keep the sampler's part of a restored `state` until `start_training`."""
        # These are copies, since a view would keep the checkpoint's file open, and Windows could not replace it.
        self._sampler_state = {name: tensor.clone() for name, tensor in section("sampler", state).items()}

    def render(
        self, camera: Camera, crop: Array | None = None, depth_range: tuple[float, float] | None = None
    ) -> RenderOutput:
        height, width = camera.height, camera.width
        strip = height if height < STRIP_HEIGHT else math.gcd(height, STRIP_HEIGHT)
        near, far = depth_range or (self.space.near, self.space.far)
        rays = image_rays(self.space.to_field(camera), near, far, self.hardware.device, strip)
        output = self._render_camera_rays(rays, crop)

        def as_image(values: Tensor) -> Tensor:
            return values.unflatten(0, (-1, width, strip)).transpose(1, 2).flatten(0, 1)

        return RenderOutput(as_image(output.colour), as_image(output.opacity), as_image(output.depth))

    def render_pixels(self, cameras: list[Camera], views: Tensor, columns: Tensor, rows: Tensor) -> RenderOutput:
        table = camera_table([self.space.to_field(camera) for camera in cameras], self.hardware.device)
        return self._render_camera_rays(pixel_rays(table, views, columns, rows, self.space.near, self.space.far))

    def _render_camera_rays(self, rays: Rays, crop: Array | None = None) -> RenderOutput:
        """Render rays that are not warped yet, and convert their depth to camera z."""
        output = self.render_rays(self.space.warp_rays(rays)) if crop is None else self._render_cropped(rays, crop)
        depth = self.space.camera_depth(rays, output.depth).where(output.depth > 0, 0)
        return RenderOutput(output.colour, output.opacity, depth)

    def _render_cropped(self, rays: Rays, crop: Array) -> RenderOutput:
        """Clip each ray's near and far to the crop box, and render only the rays that hit it."""
        to_cube = rays.packed.new_tensor(self.space.crop_in_field(crop))[:3]
        in_cube = Rays(rays.packed.clone())
        in_cube.origins[:] = rays.origins @ to_cube[:, :3].T + to_cube[:, 3]
        in_cube.directions[:] = rays.directions @ to_cube[:, :3].T
        rays.near[:], rays.far[:] = in_cube.intersect_box(-1, 1)
        hits = (rays.near < rays.far)[:, 0].nonzero()[:, 0]
        result = rays.packed.new_zeros(len(rays), 5)
        if len(hits):
            inside = self.render_rays(self.space.warp_rays(rays[hits]))
            result[hits] = torch.column_stack([inside.colour, inside.opacity, inside.depth])
        return RenderOutput(result[:, :3], result[:, 3], result[:, 4])

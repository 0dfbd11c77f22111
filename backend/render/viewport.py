"""Frames that must be ready in a given time: those of Blender's viewport, and previews during training.

A viewport frame may be from any camera and cropped, and is as large as its time allows. A preview is small, and is
rendered seldom enough to cost training little.
"""

import math
import time
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...datasets.cameras import Array, Camera, scale_of, similarity_from
from ...datasets.dataset import Dataset
from ..protocol.frame import Frame
from ..protocol.requests import RenderViewport, Vector
from ..runs.run import Run
from ..runtime.events import Job, Progress, run_to_end
from .field_transform import FieldTransform
from .renderer import MAX_BAND_PIXELS, Renderer

MIN_RAYS = 256  # frames and bands are not shrunk below about this many pixels
MIN_RASTERISED_PIXELS = 1 << 18  # a smaller frame of splats is hardly quicker, as it has as many of them
BAND_SECONDS = 0.02  # a frame is rendered in bands that take about this long, so a newer request waits no longer
MAX_PREVIEW_SIDE = 256  # pixels
MAX_PREVIEW_SECONDS = 0.3
PREVIEW_TIME_FRACTION = 0.03  # at most this much of the time goes on previews


class ViewportRenderer:
    """A renderer of one run that measures its own speed, so that it can fit a frame to a time limit."""

    def __init__(self, run: Run, renderer: Renderer) -> None:
        self.run, self.renderer = run, renderer
        self.dataset: Dataset = run.read_cameras()
        self.transform = FieldTransform.from_space(run.config.space, self.dataset)
        self._training_cameras = [view.camera for view in self.dataset.splits["train"]]
        self.rays_per_second = 0.0  # this is measured, since presets and devices differ by a factor of 100,000

    def render_request(self, request: RenderViewport) -> Job[dict[str, Any]]:
        """Render a frame to `request.out`. Its camera and normals are in the field's object coordinates."""
        to_dataset = self.transform.to_dataset @ np.array(request.camera_to_field)
        # The camera's scale is divided out, so that its z is in about the dataset's units. Depth is scaled back below.
        scale = abs(scale_of(to_dataset))
        to_dataset[:3, :3] /= scale
        focal_x, focal_y, centre_x, centre_y = request.lens
        zoom = 1 / scale if request.orthographic else 1.0
        camera = Camera(
            to_dataset,
            *request.size,
            focal_x * zoom,
            focal_y * zoom,
            centre_x,
            centre_y,
            orthographic=request.orthographic,
        )
        started = time.monotonic()
        frame = yield from self.render(camera, request.seconds, self.crop_matrix(request.crop))
        if request.normals:
            camera = camera.resized(*frame.depth.shape[::-1])  # the time allowed may have shrunk the frame
            frame = replace(frame, normals=self.renderer.normals(camera, frame) @ self._rotation_to_dataset)
        replace(frame, depth=frame.depth / np.float32(scale)).write(request.out)
        return {"frame": request.out, "seconds": time.monotonic() - started}

    def crop_matrix(self, crop: tuple[Vector, Vector] | None) -> Array | None:
        """Turn a box in object coordinates into the matrix [4, 4] that `Field.render` takes as its `crop`."""
        return crop and _box_to_cube(*crop) @ np.linalg.inv(self.transform.to_dataset)

    def render(self, camera: Camera, seconds: float | None, crop: Array | None = None) -> Job[Frame]:
        """Render from a camera in the dataset's coordinates. The frame shrinks to take about `seconds`, if given."""
        renderer = self.renderer.with_depth_range_for(camera, self._training_cameras)
        min_rays = MIN_RASTERISED_PIXELS if renderer.field.renders_whole_images else MIN_RAYS
        if not self.rays_per_second:
            probe = _downscaled_to_rays(camera, min_rays)
            for _ in range(2):  # the first call compiles the kernels, so only the second one's time is kept
                started = time.perf_counter()
                renderer.frame(probe)
                self.rays_per_second = probe.width * probe.height / (time.perf_counter() - started)
        if seconds:
            camera = _downscaled_to_rays(camera, max(min_rays, seconds * self.rays_per_second))
        bands, rows, spent, started = [], 0, 0.0, time.perf_counter()
        band_pixels = min(max(MIN_RAYS, int(BAND_SECONDS * self.rays_per_second)), MAX_BAND_PIXELS)
        for band in renderer.bands(camera, crop, band_pixels):
            bands.append(band)
            rows += len(band.depth)
            spent += time.perf_counter() - started
            if rows < camera.height:
                yield Progress("Rendering", rows / camera.height)
            started = time.perf_counter()  # other requests may have run during the yield
        self.rays_per_second = camera.width * camera.height / spent
        return Frame.from_bands(bands)

    @cached_property
    def _rotation_to_dataset(self) -> NDArray[np.float32]:
        """The rotation [3, 3] from object to dataset coordinates. `row_vectors @ rotation` applies its inverse."""
        return (self.transform.to_dataset[:3, :3] / scale_of(self.transform.to_dataset)).astype(np.float32)


def _downscaled_to_rays(camera: Camera, rays: float) -> Camera:
    return camera.downscaled(math.ceil(math.sqrt(camera.width * camera.height / rays)))


def _box_to_cube(low: Vector, high: Vector) -> Array:
    """Return the matrix [4, 4] that maps a box onto the cube ±1."""
    half_size = np.maximum(np.abs(np.subtract(high, low)) / 2, 1e-9)
    return np.diag([*(1 / half_size), 1]) @ similarity_from(1, -np.add(low, high) / 2)


class PreviewTimer:
    """A schedule of previews. They are `interval` seconds apart, or further if they are slow to render."""

    def __init__(self, interval: float) -> None:
        self.interval, self._next_time = interval, 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next_time

    def render_preview(self, viewport: ViewportRenderer) -> tuple[Frame, str]:
        """Render a held-out view if there is one, and schedule the next preview. Returns the frame and its split."""
        started, splits = time.monotonic(), viewport.dataset.splits
        split = next(split for split in ("val", "test", "train") if split in splits)
        camera = splits[split][0].camera
        camera = camera.downscaled(math.ceil(max(camera.width, camera.height) / MAX_PREVIEW_SIDE))
        frame = run_to_end(viewport.render(camera, MAX_PREVIEW_SECONDS))
        # The first preview also compiles kernels, so its time says nothing about the next one's.
        cost = time.monotonic() - started if self._next_time else 0
        self._next_time = time.monotonic() + max(self.interval, cost / PREVIEW_TIME_FRACTION)
        return frame, split

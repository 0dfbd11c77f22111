"""Frames of a field as Blender asks for them: from anywhere, cropped, and as large as the time allows."""

import math
import time
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ...datasets.cameras import Array, Camera, scale_of, similarity_from
from ...datasets.dataset import Dataset
from ..protocol.frame import Frame
from ..protocol.requests import RenderViewport, Vector
from ..runs.run import Run
from ..runtime.events import Job, Progress, run_to_end
from .field_transform import FieldTransform
from .renderer import MAX_BAND_PIXELS, Renderer

FEWEST_RAYS = 256
BAND_SECONDS = 0.02  # a newer request waits no longer than this


class ViewportRenderer:
    def __init__(self, run: Run, renderer: Renderer) -> None:
        self.run, self.renderer = run, renderer
        self.dataset: Dataset = run.read_cameras()
        self.frame = FieldTransform.of(run.config.space, self.dataset)
        self._training = [view.camera for view in self.dataset.splits["train"]]
        self.rays_per_second = 0.0  # presets and devices differ a hundred thousandfold

    def look(self, look: RenderViewport) -> Job[dict[str, Any]]:
        to_dataset = self.frame.to_dataset @ np.array(look.camera_to_field)
        scale = abs(scale_of(to_dataset))  # so that the camera's z stays a length of about the dataset's units
        to_dataset[:3, :3] /= scale
        focal_x, focal_y, centre_x, centre_y = look.lens
        zoom = 1 / scale if look.orthographic else 1.0
        camera = Camera(
            to_dataset, *look.size, focal_x * zoom, focal_y * zoom, centre_x, centre_y, orthographic=look.orthographic
        )
        started = time.monotonic()
        frame = yield from self.render(camera, look.seconds, self.cube_of(look.crop))
        if look.normals:
            camera = camera.resized(*frame.depth.shape[::-1])  # the time allowed may have shrunk the frame
            frame = replace(frame, normals=self.renderer.normals(camera, frame) @ self._turn_to_dataset)
        replace(frame, depth=frame.depth / np.float32(scale)).write(look.out)
        return {"frame": look.out, "seconds": time.monotonic() - started}

    def cube_of(self, crop: tuple[Vector, Vector] | None) -> Array | None:
        """A box in the field's own frame, as `Renderer.bands` takes it."""
        return crop and _onto_cube(*crop) @ np.linalg.inv(self.frame.to_dataset)

    def render(self, camera: Camera, seconds: float | None, crop: Array | None = None) -> Job[Frame]:
        """Given `seconds`, in as many pixels as take about that long."""
        renderer = self.renderer.with_depth_range_for(camera, self._training)
        if not self.rays_per_second:
            probe = _shrunk(camera, FEWEST_RAYS)
            for _ in range(2):  # the first compiles the kernels
                started = time.perf_counter()
                renderer.frame(probe)
                self.rays_per_second = probe.width * probe.height / (time.perf_counter() - started)
        if seconds:
            camera = _shrunk(camera, max(FEWEST_RAYS, seconds * self.rays_per_second))
        bands, rows, spent, started = [], 0, 0.0, time.perf_counter()
        rays_at_once = min(max(FEWEST_RAYS, int(BAND_SECONDS * self.rays_per_second)), MAX_BAND_PIXELS)
        for band in renderer.bands(camera, crop, rays_at_once):
            bands.append(band)
            rows += len(band.depth)
            spent += time.perf_counter() - started
            if rows < camera.height:
                yield Progress("Rendering", rows / camera.height)
            started = time.perf_counter()
        self.rays_per_second = camera.width * camera.height / spent
        return Frame.stacked(bands)

    @cached_property
    def _turn_to_dataset(self) -> Array:
        return (self.frame.to_dataset[:3, :3] / scale_of(self.frame.to_dataset)).astype(np.float32)


def _shrunk(camera: Camera, rays: float) -> Camera:
    return camera.downscaled(math.ceil(math.sqrt(camera.width * camera.height / rays)))


def _onto_cube(low: Vector, high: Vector) -> Array:
    half = np.maximum(np.abs(np.subtract(high, low)) / 2, 1e-9)
    return np.diag([*(1 / half), 1]) @ similarity_from(1, -np.add(low, high) / 2)


SIDE, SECONDS = 256, 0.3  # at most
SHARE = 0.03  # of the time


class PreviewTimer:
    def __init__(self, interval: float) -> None:
        self.interval, self._next = interval, 0.0

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def take(self, viewer: ViewportRenderer) -> tuple[Frame, str]:
        """Of a view that training never sees, if there is one. Also returns the view's split."""
        started, splits = time.monotonic(), viewer.dataset.splits
        split = next(split for split in ("val", "test", "train") if split in splits)
        camera = splits[split][0].camera
        camera = camera.downscaled(math.ceil(max(camera.width, camera.height) / SIDE))
        frame = run_to_end(viewer.render(camera, SECONDS))
        # The first also compiles kernels, which says nothing of what the next will cost.
        cost = time.monotonic() - started if self._next else 0
        self._next = time.monotonic() + max(self.interval, cost / SHARE)
        return frame, split

"""The `render` job: a folder of novel views, with their cameras."""

import math
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ..datasets.cameras import Camera, focus_of, look_at, scale_of
from ..datasets.dataset import SPIRAL, Dataset, View
from ..datasets.errors import UserError
from ..datasets.transforms import read_transforms, write_transforms
from .devices import select_hardware
from .events import Job, Notice, Tally
from .frames import claim_frames
from .images import write_png, write_tiff
from .messages import Render
from .reading import split_views
from .renderer import Renderer
from .result_settings import RenderSettings
from .runs import Run
from .video import write_video

TRANSFORMS, VIDEO = "transforms.json", "video.mp4"
ORBIT_ELEVATION = math.radians(30)


def render(request: Render, renderer: Renderer | None = None) -> Job[dict[str, Any]]:
    run, settings, out = Run.open(request.run), request.settings, request.out
    dataset, preset = run.read_cameras(), run.config.settings.preset
    cameras = [camera.downscaled(settings.downscale) for camera in _cameras(run, dataset, settings)]
    renderer = renderer or Renderer.of(run, select_hardware(settings.device))
    others = [TRANSFORMS, VIDEO] if settings.video else [TRANSFORMS]
    frames = claim_frames(out, ["rgb", *settings.passes], len(cameras), others, request.overwrite)
    views = [View(camera, path) for camera, path in zip(cameras, frames["rgb"], strict=True)]
    yield Notice(f"Rendering {preset} on {renderer.hardware.description}")

    write_transforms(out / TRANSFORMS, views, dataset.dataset_to_scene)
    writers = torch.get_num_threads()
    with ThreadPoolExecutor(writers) as pool:
        writing: deque[Future[None]] = deque()
        tally = Tally("Rendering", len(views))
        for number, view in enumerate(views):
            if settings.passes:
                picture, depth = renderer.picture_and_depth(view.camera)
                depth *= scale_of(dataset.dataset_to_scene)
                passes = {"depth": depth, "disparity": np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0)}
                for name in settings.passes:
                    write_tiff(frames[name][number], passes[name])
            else:
                picture = renderer.picture(view.camera)
            writing.append(pool.submit(write_png, view.image, picture))
            if len(writing) > 2 * writers:
                writing.popleft().result()
            yield tally.advance()
        for written in writing:
            written.result()
    if settings.video:
        yield from write_video(out / VIDEO, [view.image for view in views])
    return {"folder": out, "views": len(views), "preset": preset}


def orbit_cameras(training: list[View], count: int) -> list[Camera]:
    """A circle about the z axis through the training cameras' focus, with their lens and distance."""
    target = focus_of([view.camera for view in training])
    distance = float(np.median([np.linalg.norm(view.camera.position - target) for view in training]))
    radius, height = distance * math.cos(ORBIT_ELEVATION), distance * math.sin(ORBIT_ELEVATION)
    angles = np.linspace(0, 2 * math.pi, count, endpoint=False)
    positions = target + np.stack([radius * np.sin(angles), -radius * np.cos(angles), np.full(count, height)], 1)
    lens = replace(training[0].camera, distortion=(0.0, 0.0, 0.0, 0.0))
    return [replace(lens, camera_to_world=look_at(position, target)) for position in positions]


def _cameras(run: Run, dataset: Dataset, settings: RenderSettings) -> list[Camera]:
    training = dataset.splits["train"]
    if settings.orbit and SPIRAL in dataset.splits:
        raise UserError(f"{run.folder} is forward-facing and has no other side to circle. Use --split spiral.")
    if settings.orbit:
        return orbit_cameras(training, settings.orbit)
    if settings.split:
        return [view.camera for view in split_views(dataset, settings.split, run.folder)]
    assert settings.cameras is not None
    views, _ = read_transforms(settings.cameras, lambda _: (training[0].camera.width, training[0].camera.height))
    if not views:
        raise UserError(f"{settings.cameras} lists no frames. Add the cameras to render.")
    return [view.camera for view in views]

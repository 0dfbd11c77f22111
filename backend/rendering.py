"""The `render` job: a folder of novel views, with their cameras."""

import math
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..datasets.cameras import Camera, focus_of, look_at
from ..datasets.dataset import Dataset, View
from ..datasets.errors import UserError
from ..datasets.files import holds_earlier_output, read_json, write_json
from ..datasets.transforms import read_transforms, write_transforms
from .devices import select_hardware
from .events import Job, Notice, Tally
from .images import write_png
from .messages import Render
from .reading import split_views
from .renderer import Renderer
from .runs import Run
from .settings import RenderSettings
from .video import write_video

TRANSFORMS, VIDEO, RECORD = "transforms.json", "video.mp4", "render.record"
ORBIT_ELEVATION = math.radians(30)


def render(request: Render) -> Job[dict[str, Any]]:
    run, settings, out = Run.open(request.run), request.settings, request.out
    dataset, preset = run.read_cameras(), run.config.settings.preset
    cameras = [camera.downscaled(settings.downscale) for camera in _cameras(run, dataset, settings)]
    stale = _replaceable_files(out, request.overwrite)
    views = [View(camera, _frame_path(out, number)) for number, camera in enumerate(cameras)]
    for path in [view.image for view in views] + [out / VIDEO] * settings.video:
        if path.exists() and path not in stale:
            raise UserError(f"{path} was not written by nerfsmith. Move it, or choose another folder.")
    renderer = Renderer.of(run, select_hardware(settings.device))
    yield Notice(f"Rendering {preset} on {renderer.hardware.description}")

    for path in stale:
        path.unlink(missing_ok=True)
    write_json(out / RECORD, {"preset": preset, "views": len(views), "video": settings.video})
    write_transforms(out / TRANSFORMS, views, dataset.dataset_to_scene)
    writers = torch.get_num_threads()
    with ThreadPoolExecutor(writers) as pool:
        writing: deque[Future[None]] = deque()
        tally = Tally("Rendering", len(views))
        for view in views:
            writing.append(pool.submit(write_png, view.image, renderer.picture(view.camera)))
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
    if settings.orbit:
        return orbit_cameras(training, settings.orbit)
    if settings.split:
        return [view.camera for view in split_views(dataset, settings.split, run.folder)]
    assert settings.cameras is not None
    views, _ = read_transforms(settings.cameras, lambda _: (training[0].camera.width, training[0].camera.height))
    if not views:
        raise UserError(f"{settings.cameras} lists no frames. Add the cameras to render.")
    return [view.camera for view in views]


def _frame_path(out: Path, number: int) -> Path:
    return out / "rgb" / f"{number:04d}.png"


def _replaceable_files(out: Path, overwrite: bool) -> set[Path]:
    """What an earlier render left in `out`. Refuses a folder that may not be written."""
    if not holds_earlier_output(out, RECORD, "render", overwrite):
        return set()
    match read_json(out / RECORD):
        case {"views": int(views), "video": bool(video)}:
            return {_frame_path(out, number) for number in range(views)} | ({out / VIDEO} if video else set())
    raise UserError(f"{out / RECORD} is damaged or from a newer nerfsmith. Choose another folder.")

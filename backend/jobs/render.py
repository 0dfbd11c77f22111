"""The `render` job: a folder of novel views, with their cameras."""

import statistics
from pathlib import Path

import numpy as np

from ...datasets.cameras import Array, Camera, focus_point, scale_of
from ...datasets.dataset import Dataset, View
from ...datasets.errors import UserError
from ...datasets.formats.transforms_file import write_transforms
from ..config.results import (
    FRAMES_PER_SECOND,
    MAX_RENDERED_PIXELS,
    MAX_RENDERED_SIDE,
    MAX_RENDERED_VIEWS,
    RenderSettings,
)
from ..core.metrics import psnr
from ..io.dataset_loader import split_views
from ..io.frame_dir import TRANSFORMS, VIDEO, open_frame_dir
from ..io.images import write_png, write_tiff
from ..io.video import write_video
from ..protocol.requests import Render
from ..protocol.results import RenderedViews
from ..render.camera_paths import CameraPath, orbit_cameras, read_camera_path
from ..render.comparison import Comparison, dataset_of, true_image
from ..render.placement import upright_in_scene
from ..render.renderer import Frame, Renderer
from ..runs.run import Run
from ..runtime.devices import select_hardware
from ..runtime.events import Job, Notice, ProgressCounter
from ..runtime.process_group import SINGLE_PROCESS, ProcessGroup
from ..runtime.thread_pool import frame_pool


def render(
    request: Render, renderer: Renderer | None = None, crop: Array | None = None, group: ProcessGroup = SINGLE_PROCESS
) -> Job[RenderedViews]:
    """`renderer` stands in for the run's saved field, as during training. `crop` is as in its `bands`."""
    run, settings, out = Run.open(request.run), request.settings, request.out
    dataset, preset, background = run.read_cameras(), run.config.settings.preset, run.config.space.background
    path = _camera_path(run, dataset, settings)
    cameras = [camera.downscaled(settings.downscale) for camera in path.cameras]
    _require_within_limits(cameras, settings.cameras or run.folder)
    if path.doubt:
        yield Notice(path.doubt)
    truths = (yield from _true_views(run, settings.split)) if settings.compare and settings.split else {}
    if renderer is None:
        renderer = Renderer.from_run(run, select_hardware(settings.device))
        yield Notice(f"Rendering {preset} on {renderer.hardware.description}")
    scores: list[float] = []

    def save(number: int, frame: Frame) -> None:
        write_png(frames["rgb"][number], frame.rgba)
        for name in settings.passes:
            _write_pass(frames[name][number], name, frame, dataset.dataset_to_scene)
        if number in truths:
            truth, mask = true_image(truths[number], settings.downscale)
            pair = Comparison.of(frame.rgba, truth, mask, background)
            scores.append(psnr(pair.image, pair.truth, mask))
            write_png(frames["truth"][number], truth)
            write_png(frames["error"][number], pair.error_image())

    passes = ["rgb", *settings.passes, *(("truth", "error") if truths else ())]
    others = [TRANSFORMS, VIDEO] if settings.video else [TRANSFORMS]
    training, own = [view.camera for view in dataset.splits["train"]], group.shard(list(enumerate(cameras)))
    with open_frame_dir(out, passes, len(cameras), others, request.overwrite, group) as frames:
        if group.is_main:
            write_transforms(out / TRANSFORMS, list(map(View, cameras, frames["rgb"])), dataset.dataset_to_scene)
        with frame_pool(cameras) as submit:
            counter = ProgressCounter("Rendering", len(own))
            for number, camera in own:
                suited = renderer.with_depth_range_for(camera, training) if settings.cameras else renderer
                submit(save, number, suited.frame(camera, normals="normal" in settings.passes, crop=crop))
                yield counter.advance()
        everyones = group.gather_sharded(scores)
        if settings.video and group.is_main:
            fps = settings.fps or path.fps or FRAMES_PER_SECOND
            yield from write_video(out / VIDEO, frames["rgb"], fps, background)
    upright, focus = upright_in_scene(dataset).tolist(), focus_point(training).tolist()
    result = RenderedViews(folder=out, views=len(cameras), preset=preset, upright=upright, focus=focus)
    if everyones:
        result["psnr"] = statistics.fmean(everyones)
    return result


def _camera_path(run: Run, dataset: Dataset, settings: RenderSettings) -> CameraPath:
    if settings.orbit:
        return CameraPath(orbit_cameras(dataset, settings.orbit))
    if settings.split:
        return CameraPath([view.camera for view in split_views(dataset, settings.split, run.folder)])
    assert settings.cameras is not None
    return read_camera_path(settings.cameras, dataset.splits["train"][0].camera)


def _require_within_limits(cameras: list[Camera], source: Path) -> None:
    if len(cameras) > MAX_RENDERED_VIEWS:
        raise UserError(f"{source} has {len(cameras):,} views, and the limit is {MAX_RENDERED_VIEWS:,}. Split it up.")
    for camera in cameras:
        if max(camera.width, camera.height) > MAX_RENDERED_SIDE or camera.width * camera.height > MAX_RENDERED_PIXELS:
            raise UserError(
                f"{source} has a view of {camera.width}×{camera.height}. The limit is {MAX_RENDERED_SIDE} pixels a "
                f"side and {MAX_RENDERED_PIXELS:,} in all. Use a smaller size, or --downscale."
            )


def _true_views(run: Run, split: str) -> Job[dict[int, View]]:
    """By their numbers in the split. The frames are the result, so a dataset that has gone is only reported."""
    try:
        views = split_views(dataset_of(run, run.config.dataset), split, run.config.dataset)
    except UserError as error:
        yield Notice(f"The views cannot be compared with the truth: {error}")
        return {}
    found = {number: view for number, view in enumerate(views) if view.image.is_file()}
    if len(found) < len(views):
        yield Notice(f"{len(views) - len(found)} of the {split} views have no image to be compared with.")
    return found


def _write_pass(path: Path, name: str, frame: Frame, dataset_to_scene: Array) -> None:
    scale = scale_of(dataset_to_scene)
    if name == "normal":
        assert frame.normals is not None
        normals = frame.normals @ (dataset_to_scene[:3, :3].T / scale).astype(np.float32)
        write_png(path, np.dstack([(normals * 127.5 + 127.5).round().astype(np.uint8), frame.rgba[..., 3]]))
    else:
        depth = frame.depth * np.float32(scale)
        write_tiff(path, depth if name == "depth" else np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0))

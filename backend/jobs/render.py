"""The `render` job: write a folder of novel views, with their cameras."""

import statistics
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...datasets.cameras import Array, Camera, scale_of
from ...datasets.dataset import Dataset, View
from ...datasets.errors import Hint, Message, UserError
from ...datasets.formats.transforms_file import write_transforms
from ..config.results import (
    DEFAULT_FPS,
    MAX_RENDERED_PIXELS,
    MAX_RENDERED_SIDE,
    MAX_RENDERED_VIEWS,
    RenderSettings,
)
from ..core.metrics import psnr
from ..io.dataset_loader import split_views
from ..io.frame_dir import TRANSFORMS, VIDEO, open_frame_dir, render_dir
from ..io.images import write_png, write_tiff
from ..io.video import write_video
from ..protocol.requests import Render
from ..protocol.results import RenderedViews
from ..render.camera_paths import CameraPath, orbit_cameras, read_camera_path
from ..render.comparison import Comparison, read_ground_truth
from ..render.field_transform import FieldTransform
from ..render.nerfstudio_coordinates import viewer_to_dataset
from ..render.renderer import Frame, Renderer
from ..runs.own_views import read_own_views
from ..runs.run import Run
from ..runtime.devices import select_hardware
from ..runtime.events import Job, Notice, ProgressCounter
from ..runtime.process_group import SINGLE_PROCESS, ProcessGroup
from ..runtime.thread_pool import frame_pool


def render(
    request: Render, renderer: Renderer | None = None, crop: Array | None = None, group: ProcessGroup = SINGLE_PROCESS
) -> Job[RenderedViews]:
    """Render the run's saved field, or that of `renderer`, which may be already loaded or still training.

    `crop` is as in `Field.render`.
    """
    run, settings, out = Run.open(request.run), request.settings, request.out
    dataset, preset, background = run.read_cameras(), run.config.settings.preset, run.config.space.background
    path = yield from _camera_path(run, dataset, settings)
    cameras = [camera.downscaled(settings.downscale) for camera in path.cameras]
    _require_within_limits(cameras, settings.cameras or run.folder)
    if path.fov_warning:
        yield Notice(path.fov_warning)
    truths = (yield from _ground_truth_views(run, settings.split)) if settings.compare and settings.split else {}
    if renderer is None:
        renderer = Renderer.from_run(run, select_hardware(settings.device))
        yield Notice(f"Rendering {preset} on {renderer.hardware.description}")
    scores: list[float] = []

    def save(index: int, frame: Frame) -> None:
        write_png(frames["rgb"][index], frame.rgba)
        for name in settings.passes:
            _write_pass(frames[name][index], name, frame, dataset.dataset_to_scene)
        if index in truths:
            truth, mask = read_ground_truth(truths[index], settings.downscale)
            pair = Comparison.from_pixels(frame.rgba, truth, mask, background)
            scores.append(psnr(pair.image, pair.truth, mask))
            write_png(frames["truth"][index], truth)
            write_png(frames["error"][index], pair.error_image())

    passes = ["rgb", *settings.passes, *(("truth", "error") if truths else ())]
    other_files = [TRANSFORMS, VIDEO] if settings.video else [TRANSFORMS]
    train_cameras = [view.camera for view in dataset.splits["train"]]
    own_cameras = group.shard(list(enumerate(cameras)))
    inputs = [run.config.dataset, *filter(None, [settings.cameras]), *(view.image for view in truths.values())]
    with open_frame_dir(render_dir(out), passes, len(cameras), other_files, request.overwrite, group, inputs) as frames:
        if group.is_main:
            write_transforms(out / TRANSFORMS, list(map(View, cameras, frames["rgb"])), dataset.dataset_to_scene)
        with frame_pool(cameras) as submit:
            counter = ProgressCounter("Rendering", len(own_cameras))
            for index, camera in own_cameras:
                view_renderer = renderer.with_depth_range_for(camera, train_cameras) if settings.cameras else renderer
                submit(save, index, view_renderer.frame(camera, normals="normal" in settings.passes, crop=crop))
                yield counter.advance()
        all_scores = group.gather_sharded(scores)
        if settings.video and group.is_main:
            fps = settings.fps or path.fps or DEFAULT_FPS
            yield from write_video(out / VIDEO, frames["rgb"], fps, background)
    placed = FieldTransform.from_space(run.config.space, dataset)
    upright, focus = placed.upright.tolist(), placed.to_dataset[:3, 3].tolist()
    result = RenderedViews(folder=out, views=len(cameras), preset=preset, upright=upright, focus=focus)
    if all_scores:
        result["psnr"] = statistics.fmean(all_scores)
    return result


def _camera_path(run: Run, dataset: Dataset, settings: RenderSettings) -> Job[CameraPath]:
    if settings.orbit:
        return CameraPath(orbit_cameras(dataset, settings.orbit))
    if settings.split:
        return CameraPath([view.camera for view in split_views(dataset, settings.split, run.folder)])
    assert settings.cameras is not None
    training = [view.camera for view in dataset.splits["train"]]
    path = read_camera_path(settings.cameras, training[0])
    if not path.from_viewer:
        return path
    to_dataset, notice = viewer_to_dataset(settings.cameras, run.config.dataset, training)
    yield Notice(notice)
    return replace(path, cameras=[camera.transformed(to_dataset) for camera in path.cameras], from_viewer=False)


def _require_within_limits(cameras: list[Camera], source: Path) -> None:
    if len(cameras) > MAX_RENDERED_VIEWS:
        raise UserError(
            f"{source} has {len(cameras):,} views, and the limit is {MAX_RENDERED_VIEWS:,}.", "Split it up."
        )
    for camera in cameras:
        if max(camera.width, camera.height) > MAX_RENDERED_SIDE or camera.width * camera.height > MAX_RENDERED_PIXELS:
            raise UserError(
                f"{source} has a view of {camera.width}×{camera.height}. The limit is {MAX_RENDERED_SIDE} pixels a "
                f"side and {MAX_RENDERED_PIXELS:,} in all.",
                "Use a smaller size.",
                Hint("Or use {render.downscale}."),
            )


def _ground_truth_views(run: Run, split: str) -> Job[dict[int, View]]:
    """Return the split's views that have an image, by their index in the split.

    A dataset that cannot be read gives a notice and not an error, since the frames can be rendered without it.
    """
    try:
        dataset = read_own_views(run, run.config.dataset, split)
    except UserError as error:
        yield Notice(Message(f"The views cannot be compared with the truth: {error.cause}", *error.hints))
        return {}
    yield from map(Notice, dataset.notes)
    views = dataset.splits[split]
    found = {index: view for index, view in enumerate(views) if view.image.is_file()}
    if len(found) < len(views):
        yield Notice(f"{len(views) - len(found)} of the {split} views have no image to be compared with.")
    return found


def _write_pass(path: Path, name: str, frame: Frame, dataset_to_scene: Array) -> None:
    """Write a frame's normal, depth or disparity pass, in the scene's coordinates."""
    scale = scale_of(dataset_to_scene)
    if name == "normal":
        assert frame.normals is not None
        rotation, pixels = (dataset_to_scene[:3, :3].T / scale).astype(np.float32), frame.rgba.copy()
        for row, normals in zip(pixels, frame.normals, strict=True):  # a large frame would need large temporaries
            row[:, :3] = (normals @ rotation * 127.5 + 127.5).round()
        write_png(path, pixels)
    else:
        depth = frame.depth * np.float32(scale)
        write_tiff(path, depth if name == "depth" else np.divide(1, depth, out=np.zeros_like(depth), where=depth > 0))

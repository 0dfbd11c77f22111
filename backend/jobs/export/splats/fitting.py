"""Splats from any run. Gaussians are fitted to the field's own renders, so no dataset is needed.

A run of `splats` already has them, and is fitted again only for Blender or to make them fewer.
"""

import math
import time
from dataclasses import replace

import torch

from .....datasets.camera_layout import without_strays
from .....datasets.cameras import Camera
from .....datasets.errors import Hint, Message, UserError
from ....config.results import ExportSettings
from ....config.splats import FITTING, FOR_BLENDER, REFITTING
from ....core.projection import camera_table
from ....core.rays import RenderOutput
from ....data.training_images import TrainingImages, images_from_renders
from ....fields.base import Field
from ....fields.memory_plan import MemoryPlan
from ....fields.nerf.field import NerfField
from ....fields.splats.blending_gradients import WEIGHT
from ....fields.splats.densification import most_visible
from ....fields.splats.field import SplatField, create_rasteriser
from ....fields.splats.gaussians import Gaussians
from ....fields.splats.photometric_loss import LossConfig
from ....fields.splats.schedule import SplatSchedule
from ....fields.splats.seeding import MIN_SEEDS, SurfacePoints, seed_gaussians
from ....fields.splats.tables import MOMENT_COLUMNS, SplatTables
from ....fields.splats.training_views import TrainingViews
from ....render.renderer import Renderer
from ....runs.run import Run
from ....runtime.events import Job, Notice, Progress, ProgressCounter
from ....runtime.simd import LANES
from ..density_grid import spread_out_cameras, with_mean_side
from ..sample_counts import with_samples
from .pixel_filter import correct_view

DEFAULT_SECONDS, NETWORKS_ON_CPU_SECONDS = {"web": 52.0, "blender": 110.0}, 300.0
RENDERING_FRACTION, NETWORKS_RENDERING_FRACTION = 0.3, 0.8  # of the time, at most
MAX_VIEWS, MIN_VIEWS = 160, 50  # a slow field gives fewer views, and then smaller ones
MAX_PIXELS, MAX_VIEW_PIXELS, MIN_VIEW_PIXELS = 1 << 27, 1 << 21, 32 * 32
PAPER_SAMPLES = 32  # in each pass, in place of its 64 and 128
SEEDS_PER_SECOND, MAX_SEEDS_PER_PIXEL = 4000, 1.0
CORRECT_AT = 0.25  # from this progress, each step of a fit for Blender corrects one image for the pixel filter
MIN_STEPS = 20
REPORT_SECONDS = 0.25


def splats_of(run: Run, field: Field, settings: ExportSettings) -> Job[Gaussians]:
    """Return Gaussians on the host, in the field's coordinates."""
    started, hardware = time.monotonic(), field.hardware
    own = field.tables if isinstance(field, SplatField) and field.rasteriser else None
    if own and settings.viewer == "web" and own.count <= (settings.max_splats or math.inf):
        return own.gaussians().to_host()
    is_slow = isinstance(field, NerfField) and hardware.arch != "cuda"
    seconds = settings.seconds or (NETWORKS_ON_CPU_SECONDS if is_slow else DEFAULT_SECONDS[settings.viewer])
    config = replace(REFITTING if own else FITTING, **(FOR_BLENDER if settings.viewer == "blender" else {}))
    generator = torch.Generator(hardware.device).manual_seed(0)

    renderer = Renderer(with_samples(field, PAPER_SAMPLES) if isinstance(field, NerfField) else field)
    cameras = [view.camera.downscaled(run.config.settings.downscale) for view in run.read_cameras().splits["train"]]
    rendering_seconds = seconds * (NETWORKS_RENDERING_FRACTION if is_slow else RENDERING_FRACTION)
    cameras = yield from _affordable_cameras(renderer, without_strays(cameras), rendering_seconds)
    plan = MemoryPlan.for_hardware(hardware).with_images(cameras)
    max_count = settings.max_splats or plan.max_gaussians(config.max_count_on(hardware.is_gpu))
    count = min(int(SEEDS_PER_SECOND * seconds), max_count, plan.max_seeds())
    images, points = yield from _render_views(
        renderer, cameras, 0 if own else config.samples_per_seed * count, generator
    )
    if own:
        tables = _trainable_copy(own, max_count, images, field)
    elif len(points.positions):
        count = min(count, max(int(MAX_SEEDS_PER_PIXEL * images.subject_pixels / len(cameras)), MIN_SEEDS))
        tables = seed_gaussians(points, count, config, generator)
    else:
        raise UserError(f"{run.folder} holds nothing solid to export.", "Train it for longer.")
    schedule = SplatSchedule(config, max_count, first_count=tables.count, count_per_view=tables.count)
    student = SplatField(field.space, hardware, schedule, rasteriser=create_rasteriser(tables, hardware))
    return (yield from _train(student, images, started + seconds, generator)).gaussians().to_host()


def _affordable_cameras(renderer: Renderer, cameras: list[Camera], seconds: float) -> Job[list[Camera]]:
    """Choose cameras, and their size, so that rendering them takes at most about `seconds`."""
    probe, rate = spread_out_cameras(cameras, 2)[-1], 0.0
    renderer.frame(_with_pixels(probe, MIN_VIEW_PIXELS / 4))  # this compiles the kernels
    full = min(probe.width * probe.height, MAX_VIEW_PIXELS)
    # A larger image renders more efficiently, so the probe grows while it can. Splats are hardly quicker when small.
    size = full if renderer.field.renders_whole_images else MIN_VIEW_PIXELS / 4
    while not rate or (size < full and 4 * size / rate < seconds / MIN_VIEWS):
        size, began = min(4 * size, full), time.perf_counter()
        renderer.frame(_with_pixels(probe, size))
        rate = size / (time.perf_counter() - began)
    pixels = min(rate * seconds, MAX_PIXELS)
    chosen = spread_out_cameras(cameras, min(max(int(pixels / full), MIN_VIEWS), MAX_VIEWS))
    size = min(max(pixels / len(chosen), MIN_VIEW_PIXELS), MAX_VIEW_PIXELS)
    if size < full / 2:
        cause = f"The field renders slowly, so the splats get {math.sqrt(size / full):.0%} of its resolution."
        yield Notice(Message(cause, Hint("Give more {seconds} for more detail.")))
    return [_with_pixels(camera, size) for camera in chosen]


def _with_pixels(camera: Camera, most: float) -> Camera:
    return with_mean_side(camera, math.sqrt(most)) if most < camera.width * camera.height else camera


def _render_views(
    renderer: Renderer, cameras: list[Camera], num_points: float, generator: torch.Generator
) -> Job[tuple[TrainingImages, SurfacePoints]]:
    """Render the images to fit, and take about `num_points` points on their surfaces."""
    space, device = renderer.field.space, renderer.hardware.device
    renders, parts, counter = [], [], ProgressCounter("Rendering the field", len(cameras))
    for camera in cameras:
        frame = renderer.frame(camera)
        hits = torch.from_numpy(frame.depth).flatten().to(device).nonzero()[:, 0]
        draws = torch.rand(min(math.ceil(num_points / len(cameras)), len(hits)), device=device, generator=generator)
        pixels = hits[(draws * (len(hits) - 1)).round().long()]
        rgba = torch.from_numpy(frame.rgba).to(device).flatten(0, 1)[pixels] / 255
        depths = torch.from_numpy(frame.depth).to(device).flatten()[pixels]
        rendered = RenderOutput(rgba[:, :3] * rgba[:, 3:], rgba[:, 3], depths)
        table = camera_table([space.to_field(camera)], device)
        views, columns, rows = torch.zeros_like(pixels), pixels % camera.width, pixels // camera.width
        parts.append(SurfacePoints.from_pixels(rendered, space, table, views, columns, rows))
        renders.append(frame.rgba)
        yield counter.advance()
    return images_from_renders(cameras, renders, device), SurfacePoints.joined(parts)


def _trainable_copy(tables: SplatTables, count: int, images: TrainingImages, field: Field) -> SplatTables:
    """Return a copy of the tables that can train, with the `count` Gaussians that the images show most."""
    moments = tables.shapes.new_zeros(len(tables.shapes), MOMENT_COLUMNS, LANES)
    tables = SplatTables(tables.count, tables.shapes.clone(), tables.colours.clone(), moments)
    if tables.count <= count:
        return tables
    rasteriser = create_rasteriser(tables, field.hardware)
    views = TrainingViews(images.in_field_coordinates(field.space))
    for index in views.in_use.tolist():  # the backward pass sums the blending weights, whatever its loss is
        rasteriser.backward(views.view(index, 2)[0], (0, 0), LossConfig(0.0, 1.0, False, False, *(0.0,) * 6))
    return most_visible(tables, rasteriser.splat_grads[: tables.count, WEIGHT], count)


def _train(
    student: SplatField, images: TrainingImages, deadline: float, generator: torch.Generator
) -> Job[SplatTables]:
    student.start_training(images)
    student.train_step(0, 0.0, generator)  # this compiles the kernels
    in_field = images.in_field_coordinates(student.space)  # this shares the pixels
    uncorrected = list(range(len(images.cameras))) if student.schedule.config.linear_light else []
    step, began, reported = 1, time.monotonic(), -math.inf
    while (progress := min((time.monotonic() - began) / max(deadline - began, 1e-3), step / MIN_STEPS)) < 1:
        student.train_step(step, progress, generator.manual_seed(step))
        student.hardware.limit_queue(1)
        step += 1
        if progress >= CORRECT_AT and uncorrected:
            assert student.rasteriser is not None
            correct_view(student.rasteriser, in_field, uncorrected.pop())
        if time.monotonic() - reported >= REPORT_SECONDS:
            reported = time.monotonic()
            yield Progress("Fitting splats", progress, max(deadline - reported, 0.0))
    return student.tables

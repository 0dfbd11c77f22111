"""The `eval` job: scores of a run's 8-bit renders against a split's images, both on white."""

import statistics
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.errors import UserError
from .devices import select_hardware
from .events import Job, Notice, Tally
from .frames import claim_frames
from .images import on_white, read_view, write_png
from .lpips import SMALLEST_SIDE, Lpips
from .metrics import Image, psnr, ssim
from .reading import read_dataset, split_views
from .renderer import Renderer
from .result_settings import EvalSettings
from .runs import Run

ERROR_GAIN = 4


def evaluate(run: Path, settings: EvalSettings, overwrite: bool = False) -> Job[dict[str, Any]]:
    """At the size that the run was trained at."""
    opened = Run.open(run)
    trained, folder = opened.config.settings, settings.dataset or opened.config.dataset
    if settings.dataset is None and not folder.is_dir():
        raise UserError(f"The dataset of {run} is no longer at {folder}. Give its new place with --dataset.")
    dataset = read_dataset(folder)
    opened.require_own(dataset, folder)
    views = split_views(dataset, settings.split, folder)[:: settings.every]
    cameras = [view.camera.downscaled(trained.downscale) for view in views]
    if min(min(camera.width, camera.height) for camera in cameras) < SMALLEST_SIDE:
        raise UserError(f"At the size of {run}, images are under {SMALLEST_SIDE} pixels a side, too small to score.")
    renderer = Renderer.of(opened, select_hardware(settings.device))
    metrics: dict[str, Callable[[Image, Image], float]] = {"psnr": psnr, "ssim": ssim}
    if settings.lpips:
        metrics["lpips"] = Lpips.load(renderer.hardware.device)
    errors = claim_frames(settings.errors, ["error"], len(views), [], overwrite)["error"] if settings.errors else []
    yield Notice(f"Scoring {trained.preset} on {renderer.hardware.description}")

    scores: list[dict[str, Any]] = []
    tally = Tally("Scoring", len(views))
    for number, (view, camera) in enumerate(zip(views, cameras, strict=True)):
        truth, image = on_white(read_view(view, trained.downscale)), on_white(renderer.picture(camera))
        scores.append({"image": view.image.name} | {name: metric(image, truth) for name, metric in metrics.items()})
        if errors:
            write_png(errors[number], (np.abs(image - truth) * ERROR_GAIN * 255).round().clip(max=255).astype(np.uint8))
        yield tally.advance()
    return {
        **{name: statistics.fmean(score[name] for score in scores) for name in metrics},
        "views": len(views),
        "preset": trained.preset,
        "split": settings.split,
        "size": [cameras[0].width, cameras[0].height],
        "background": "white",
        "per_view": scores,
    }

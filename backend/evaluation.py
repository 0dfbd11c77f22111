"""The `eval` job: scores of a run's 8-bit renders against a split's images, both on white."""

import statistics
from pathlib import Path
from typing import Any

from ..datasets.errors import UserError
from .devices import select_hardware
from .events import Job, Notice, Tally
from .images import on_white, read_view
from .metrics import SSIM_WINDOW, psnr, ssim
from .reading import read_dataset, split_views
from .renderer import Renderer
from .runs import Run
from .settings import Device, require_choice


def evaluate(
    run: Path, split: str = "test", dataset: Path | None = None, device: Device = "auto"
) -> Job[dict[str, Any]]:
    """At the size that the run was trained at."""
    require_choice("device", device, Device)
    opened = Run.open(run)
    settings, folder = opened.config.settings, dataset or opened.config.dataset
    if dataset is None and not folder.is_dir():
        raise UserError(f"The dataset of {run} is no longer at {folder}. Give its new place with --dataset.")
    found = read_dataset(folder)
    opened.require_own(found, folder)
    views = split_views(found, split, folder)
    renderer = Renderer.of(opened, select_hardware(device))
    yield Notice(f"Scoring {settings.preset} on {renderer.hardware.description}")
    scores: list[dict[str, Any]] = []
    tally = Tally("Scoring", len(views))
    for view in views:
        camera = view.camera.downscaled(settings.downscale)
        if min(camera.width, camera.height) < SSIM_WINDOW:
            raise UserError(
                f"{view.image} is under {SSIM_WINDOW} pixels a side at this run's size, too small to score."
            )
        truth, image = on_white(read_view(view, settings.downscale)), on_white(renderer.picture(camera))
        scores.append({"image": view.image.name, "psnr": psnr(image, truth), "ssim": ssim(image, truth)})
        yield tally.advance()
    first = views[0].camera.downscaled(settings.downscale)
    return {
        **{name: statistics.fmean(score[name] for score in scores) for name in ("psnr", "ssim")},
        "views": len(views),
        "preset": settings.preset,
        "split": split,
        "size": [first.width, first.height],
        "background": "white",
        "per_view": scores,
    }

"""The `inspect` job: report what a dataset holds, and what looks wrong with it. It does not import torch."""

import math
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from ...datasets.camera_checks import find_problems
from ...datasets.cameras import Camera
from ...datasets.dataset import SPLITS, View, summarise_names
from ...datasets.errors import Hint, UserError
from ...datasets.splits import with_images
from ..config.train import TrainSettings
from ..data.scene_description import describe_scene
from ..io.dataset_loader import read_dataset
from ..io.image_decode import decode, image_format_and_mode
from ..io.images import read_mask, write_png
from ..runtime.events import Job, ProgressCounter
from .camera_plot import draw_cameras

ALPHA = "alpha"  # the flag of an image that has transparency. Every other flag is a fault
FAULT_HEADINGS = {
    "transparent": "Images that are fully transparent",
    "flat": "Images of one flat colour",
    "masked": "Images whose masks leave no pixel",
}


def inspect(folder: Path, settings: TrainSettings, picture: Path | None, overwrite: bool) -> Job[dict[str, Any]]:
    """Describe the dataset, and plot its cameras in `picture` if that is given.

    Every image is decoded, so that an image which `train` or `eval` would refuse is refused here too.
    """
    if picture and picture.suffix.lower() != ".png":
        raise UserError(f"{picture} is not named as a PNG file.", "End its name in .png.")
    if picture and picture.exists() and not overwrite:
        raise UserError(f"{picture} already exists.", Hint("Choose another name, or replace it with {overwrite}."))
    dataset = read_dataset(folder, settings.train_on_all)
    views, image_flags = with_images(dataset.views), []
    if picture and picture.resolve() in {path.resolve() for view in views for path in view.files}:
        raise UserError(f"{picture} is one of the dataset's images.", "Choose another name.")
    counter = ProgressCounter("Checking images", len(views))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for flags in pool.map(_image_flags, views):
            image_flags.append(flags)
            yield counter.advance()
    scene = describe_scene(dataset, settings)
    dataset, problems = scene.applied_to(dataset), find_problems(dataset)
    for fault, heading in FAULT_HEADINGS.items():
        if names := [view.image.name for view, flags in zip(views, image_flags, strict=True) if fault in flags]:
            problems.append(f"{heading} ({len(names)}): {summarise_names(names)}. Make them again, or remove them.")
    if picture:
        write_png(picture, draw_cameras(dataset))

    cameras = [view.camera for view in dataset.views]
    angles = [math.degrees(camera.angle_x) for camera in cameras if not camera.orthographic]
    return {
        "format": dataset.format,
        "splits": {split: len(dataset.splits[split]) for split in SPLITS if split in dataset.splits},
        "sizes": dict(Counter(f"{camera.width}x{camera.height}" for camera in cameras).most_common()),
        "image_types": dict(Counter(image_format_and_mode(view.image)[0] for view in views).most_common()),
        "lenses": dict(Counter(map(_camera_model, cameras)).most_common()),
        "field_of_view": [min(angles), max(angles)] if angles else None,
        "up": list(scene.up),
        "space": scene.space,
        "background": scene.background_option,
        "scene": str(scene),
        "alpha": any(ALPHA in flags for flags in image_flags),
        "masks": sum(view.mask is not None for view in views),
        "depths": sum(view.depth is not None for view in views),
        "points": len(dataset.points.positions) if dataset.points else 0,
        "missing": [str(image) for image in dataset.missing],
        "notes": list(dataset.notes),
        "problems": problems,
    }


def _image_flags(view: View) -> set[str]:
    """Decode the view's image, and return the flags that apply to it: `ALPHA`, and keys of `FAULT_HEADINGS`."""
    pixels, mask = decode(view.image, 8, view.exposure), read_mask(view, 1)
    alpha = pixels[..., 3] if pixels.shape[2] == 4 else np.array(255)
    flags = {
        ALPHA: alpha.min() < 255,
        "transparent": alpha.max() == 0,
        "flat": alpha.max() > 0 and (pixels == pixels[0]).all() and (pixels[0] == pixels[0, 0]).all(),
        "masked": mask is not None and not mask.any(),
    }
    return {flag for flag, is_set in flags.items() if is_set}


def _camera_model(camera: Camera) -> str:
    return "orthographic" if camera.orthographic else "distorted" if any(camera.distortion) else "pinhole"

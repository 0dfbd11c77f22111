"""The `inspect` job: what a dataset holds, and what looks wrong with it. Needs no torch."""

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
from ...datasets.errors import UserError
from ...datasets.orientation import up_vector
from ...datasets.splits import with_images
from ..io.dataset_loader import read_dataset
from ..io.image_decode import decode, encoding_of
from ..io.images import read_mask, write_png
from ..runtime.events import Job, ProgressCounter
from .camera_plot import draw_cameras

ALPHA = "alpha"
FAULTS = {
    "transparent": "Images that are fully transparent",
    "flat": "Images of one flat colour",
    "masked": "Images whose masks leave no pixel",
}


def inspect(folder: Path, train_on_all: bool, picture: Path | None, overwrite: bool) -> Job[dict[str, Any]]:
    """Every image is decoded, so that what `train` or `eval` would refuse is refused here."""
    if picture and picture.suffix.lower() != ".png":
        raise UserError(f"{picture} is not named as a PNG file. End its name in .png.")
    if picture and picture.exists() and not overwrite:
        raise UserError(f"{picture} already exists. Choose another name, or replace it with --overwrite.")
    dataset = read_dataset(folder, train_on_all)
    views, traits = with_images(dataset.views), []
    if picture and picture.resolve() in {path.resolve() for view in views for path in view.files}:
        raise UserError(f"{picture} is one of the dataset's images. Choose another name.")
    counter = ProgressCounter("Checking images", len(views))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for found in pool.map(_traits, views):
            traits.append(found)
            yield counter.advance()
    problems = find_problems(dataset)
    for fault, heading in FAULTS.items():
        if names := [view.image.name for view, found in zip(views, traits, strict=True) if fault in found]:
            problems.append(f"{heading} ({len(names)}): {summarise_names(names)}. Make them again, or remove them.")
    if picture:
        write_png(picture, draw_cameras(dataset))

    cameras = [view.camera for view in dataset.views]
    angles = [math.degrees(camera.angle_x) for camera in cameras if not camera.orthographic]
    return {
        "format": dataset.format,
        "splits": {split: len(dataset.splits[split]) for split in SPLITS if split in dataset.splits},
        "sizes": dict(Counter(f"{camera.width}x{camera.height}" for camera in cameras).most_common()),
        "image_types": dict(Counter(encoding_of(view.image)[0] for view in views).most_common()),
        "lenses": dict(Counter(map(_lens, cameras)).most_common()),
        "field_of_view": [min(angles), max(angles)] if angles else None,
        "up": (up_vector([view.camera for view in dataset.splits["train"]]) + 0).tolist(),
        "alpha": any(ALPHA in found for found in traits),
        "masks": sum(view.mask is not None for view in views),
        "depths": sum(view.depth is not None for view in views),
        "points": len(dataset.points.positions) if dataset.points else 0,
        "missing": [str(image) for image in dataset.missing],
        "notes": list(dataset.notes),
        "problems": problems,
    }


def _traits(view: View) -> set[str]:
    pixels, mask = decode(view.image, 8), read_mask(view, 1)
    alpha = pixels[..., 3] if pixels.shape[2] == 4 else np.array(255)
    found = {
        ALPHA: alpha.min() < 255,
        "transparent": alpha.max() == 0,
        "flat": alpha.max() > 0 and (pixels == pixels[0]).all() and (pixels[0] == pixels[0, 0]).all(),
        "masked": mask is not None and not mask.any(),
    }
    return {trait for trait, holds in found.items() if holds}


def _lens(camera: Camera) -> str:
    return "orthographic" if camera.orthographic else "distorted" if any(camera.distortion) else "pinhole"

"""Decide which views are trained on and which are scored, given the images that exist."""

import os
from dataclasses import replace
from pathlib import Path

from .dataset import SPLITS, Dataset, View, summarise_names
from .errors import Hint, Message, UserError

HOLD_OUT_EVERY = 8  # as `llffhold` in the NeRF paper's code


def with_images(views: list[View]) -> list[View]:
    """Return the views whose image files exist."""
    return [view for view in views if view.image.is_file()]


def with_duplicates_merged(dataset: Dataset) -> Dataset:
    """Merge duplicate views in `val` and `test` into one `View`, because their files often list the same frames."""
    seen: dict[object, View] = {}

    def first_seen(view: View) -> View:
        camera = view.camera
        return seen.setdefault((os.path.normpath(view.image), camera.camera_to_world.tobytes(), camera.focal_x), view)

    merged = {
        split: list(map(first_seen, dataset.splits[split])) for split in ("test", "val") if split in dataset.splits
    }
    return replace(dataset, splits=dataset.splits | merged)


def without_missing(dataset: Dataset, folder: Path) -> Dataset:
    """Drop the training views whose images are missing, and add a note for each split that lacks images.

    The other splits keep such views, because their poses can still be rendered.
    """
    if not (training := dataset.splits.get("train")):
        raise UserError(f"{folder} lists no frames to train on.", "Add some training views.")
    if not (present := with_images(training)):
        raise UserError(f"Every training image, such as {training[0].image}, is missing.", "Put the images there.")
    notes, absent = [], dict.fromkeys(view.image for view in dataset.views if not view.image.is_file())
    for split in SPLITS:
        views = dataset.splits.get(split, [])
        missing = [view.image.name for view in views if view.image in absent]
        if missing and len(missing) == len(views):
            notes.append(f"The {len(views)} {split} views have no images. They can be rendered, but not scored.")
        elif missing:
            consequence = "left out" if split == "train" else "not scored"
            names = summarise_names(missing)
            notes.append(f"{len(missing)} of the {len(views)} {split} images are missing and {consequence}: {names}.")
    return replace(dataset, splits=dataset.splits | {"train": present}, missing=tuple(absent)).with_notes(*notes)


def with_held_out(dataset: Dataset) -> Dataset:
    """Hold out every 8th training view if the dataset has no test or validation image to score.

    The views become `test`, or `val` if `test` holds poses without images. In an LLFF dataset they become both.
    """
    if any(with_images(dataset.splits.get(split, [])) for split in ("test", "val")):
        return dataset
    views = dataset.splits["train"]
    if len(views) < (2 if dataset.family == "llff" else HOLD_OUT_EVERY):
        return dataset.with_notes(f"There are no test images, and {len(views)} views are too few to hold any out.")
    targets = ("val", "test") if dataset.family == "llff" else ("val",) if "test" in dataset.splits else ("test",)
    training, held_out = [view for index, view in enumerate(views) if index % HOLD_OUT_EVERY], views[::HOLD_OUT_EVERY]
    splits = dataset.splits | {"train": training} | dict.fromkeys(targets, held_out)
    ordered = {split: splits[split] for split in SPLITS if split in splits} | splits
    note = Message(
        f"There are no test images, so every {HOLD_OUT_EVERY}th view is held out as {targets[-1]}: {len(held_out)} of "
        f"{len(views)}.",
        Hint("{train_on_all} trains on them too."),
    )
    return replace(dataset, splits=ordered).with_notes(note)

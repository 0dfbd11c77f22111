"""Opening a dataset folder for training or scoring."""

import os
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from ...datasets.dataset import Dataset, View, summarise_names
from ...datasets.errors import UserError
from ...datasets.formats.detect import image_root, read_any_format
from ...datasets.formats.file_search import ImageIndex
from ...datasets.formats.intrinsics import UNKNOWN_SIZE
from ...datasets.formats.masks import with_masks
from ...datasets.formats.moved_images import find_moved_images, reduction_between, with_unposed_named
from ...datasets.formats.transforms_file import SizeLookup
from ...datasets.limits import MAX_DATASET_VIEWS, require_count
from ...datasets.read_log import ReadLog
from ...datasets.splits import with_duplicates_merged, with_held_out, with_images, without_missing
from .float_images import choose_exposure
from .image_decode import image_size, is_float_image, read_linear, require_not_truncated
from .images import oriented_size, size_mismatch_error

METERED_IMAGES = 16


def read_dataset(folder: Path, train_on_all: bool = False) -> Dataset:
    """Read and check a dataset in any format. Unless `train_on_all`, hold views out if it has no test images.

    In the result, every training view has an image, and every image has its camera's size. The caller should show the
    dataset's notes to the user.
    """
    stored_size = cache(image_size)
    try:
        dataset = _read_and_find_files(folder, stored_size)
        dataset = _without_unreadable(without_missing(dataset, folder), stored_size)
        dataset = _with_exposure(_scale_cameras_to_images(dataset, stored_size))
    except OSError as error:
        raise UserError(
            f"Cannot read {error.filename}: {error.strerror}.", "Check its name and permissions."
        ) from error
    return dataset if train_on_all else with_held_out(dataset)


def split_views(dataset: Dataset, split: str, source: Path) -> list[View]:
    """Return a split's views. `source` is the dataset or run to name in the error if there is no such split."""
    if split not in dataset.splits:
        raise UserError(f"{source} has no {split} views.", f"Choose one of: {', '.join(dataset.splits)}.")
    return dataset.splits[split]


def scored_views(dataset: Dataset, split: str, source: Path) -> tuple[str, list[View]]:
    """Return a split's name and those of its views that have images. If test has none, val is used instead."""
    for name in ("test", "val") if split == "test" else (split,):
        if views := with_images(dataset.splits.get(name, [])):
            return name, views
    choices = [name for name, views in dataset.splits.items() if with_images(views)]
    raise UserError(f"{source} has no {split} views with images.", f"Choose one of: {', '.join(choices)}.")


def _read_and_find_files(folder: Path, stored_size: SizeLookup) -> Dataset:
    """Read the camera files, and pair their views with the photos and masks that are really there."""
    moved: dict[Path, Path] = {}
    last_size = UNKNOWN_SIZE

    def size_of(image: Path) -> tuple[int, int]:
        # A test pose often comes without its image. It can still be rendered, at the previous image's size.
        nonlocal last_size
        with suppress(UserError):  # an unreadable image is reported later
            file = moved.get(image, image)
            (width, height), reduction = stored_size(file), reduction_between(image, file)
            last_size = round(width * reduction), round(height * reduction)
        return last_size

    dataset = with_duplicates_merged(read_any_format(folder, size_of))
    require_count(folder, len(dataset.views), "views", MAX_DATASET_VIEWS)
    index = ImageIndex(image_root(folder, dataset))
    moved |= find_moved_images(dataset, index)
    if moved:  # a camera that states no size takes its image's, so the cameras are read again
        dataset, (written, found) = with_duplicates_merged(read_any_format(folder, size_of)), min(moved.items())
        views = {view: replace(view, image=moved[view.image]) for view in dataset.views if view.image in moved}
        dataset = dataset.with_views(views).with_notes(
            f"Images that are not where their cameras say were found ({len(moved)}), such as {written} at {found}."
        )
    return with_unposed_named(with_masks(dataset, index), index)


def _keep_usable(dataset: Dataset, check: Callable[[View], View]) -> Dataset:
    """Replace each view that has an image by `check(view)`, and leave out a few training views for which that fails.

    A failure in a split that the dataset gives for scoring is raised, since a view left out would change the score.
    """
    training, log = dataset.splits["train"], ReadLog()
    scored = {view: check(view) for split in ("val", "test") for view in with_images(dataset.splits.get(split, []))}
    usable = log.usable([view.image for view in training], lambda index: check(training[index]))
    return log.added_to(replace(dataset, splits=dataset.with_views(scored).splits | {"train": usable}))


def _without_unreadable(dataset: Dataset, stored_size: SizeLookup) -> Dataset:
    def check(view: View) -> View:
        stored_size(view.image)
        require_not_truncated(view.image)
        return view

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        checks = {view: pool.submit(check, view) for view in with_images(dataset.views)}
    return _keep_usable(dataset, lambda view: checks[view].result())


def _with_exposure(dataset: Dataset) -> Dataset:
    """Give all the views one exposure, which is metered on a sample of the floating-point training images."""
    images = [view.image for view in dataset.splits["train"] if is_float_image(view.image)]
    if not images:
        return dataset
    exposure, clipped = choose_exposure(map(read_linear, images[:: 1 + len(images) // METERED_IMAGES]))
    if not (exposure or clipped):
        return dataset
    return dataset.with_views({view: replace(view, exposure=exposure) for view in dataset.views}).with_notes(
        f"The images have values above 1. All are read at an exposure of {exposure} stops, which clips {clipped:.1%} "
        "of the subject."
    )


def _scale_cameras_to_images(dataset: Dataset, stored_size: SizeLookup) -> Dataset:
    """Scale the cameras' intrinsics if most images were resized, as photos often are after their poses were estimated.

    An image of another size than the rest from its camera is unusable, because it may have been cropped.
    """
    sizes = {view: oriented_size(view, stored_size(view.image)) for view in with_images(dataset.views)}
    stated = {view: (view.camera.width, view.camera.height) for view in sizes}
    if sizes == stated:
        return dataset
    were_resized = 2 * sum(sizes[view] != stated[view] for view in sizes) > len(sizes)
    counts = Counter((stated[view], sizes[view] if were_resized else stated[view]) for view in sizes)
    usual = dict(sorted(counts, key=counts.__getitem__))  # For each stated size, the commonest real one comes last.
    scales = set()

    def scaled(view: View) -> View:
        size, scale = sizes[view], max(sizes[view]) / max(stated[view])
        if size != usual[stated[view]] or not view.camera.scales_to(size, scale):
            raise size_mismatch_error(view, size)
        scales.add(f"{scale:.3g}")
        return replace(view, camera=view.camera.resized(*size))

    dataset = _keep_usable(dataset, cache(scaled))
    if not were_resized:
        return dataset
    return dataset.with_notes(
        f"The images are {summarise_names(sorted(scales))} times the size that their cameras state, so the cameras are "
        "scaled to match."
    )

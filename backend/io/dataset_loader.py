"""Opening a dataset folder for training or scoring."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from ...datasets.dataset import Dataset, View
from ...datasets.errors import UserError
from ...datasets.formats.detect import read_any_format
from ...datasets.formats.transforms_file import SizeLookup
from ...datasets.limits import MAX_DATASET_VIEWS, require_count
from ...datasets.splits import with_duplicates_merged, with_held_out, with_images, without_missing
from .image_decode import image_size, require_not_truncated
from .images import oriented_size, size_mismatch_error


def read_dataset(folder: Path, train_on_all: bool = False) -> Dataset:
    """Read and check a dataset in any format. Unless `train_on_all`, hold views out if it has no test images.

    In the result, every training view has an image, and every image has its camera's size. The caller should show the
    dataset's notes to the user.
    """
    stored_size, last_size = cache(image_size), (1, 1)

    def size_of(image: Path) -> tuple[int, int]:
        # A test pose often comes without its image. It can still be rendered, at the previous image's size.
        nonlocal last_size
        if image.is_file():
            last_size = stored_size(image)
        return last_size

    try:
        dataset = with_duplicates_merged(read_any_format(folder, size_of))
        require_count(folder, len(dataset.views), "views", MAX_DATASET_VIEWS)
        dataset = _scale_cameras_to_images(without_missing(dataset, folder), stored_size)
    except OSError as error:
        raise UserError(
            f"Cannot read {error.filename}: {error.strerror}.", "Check its name and permissions."
        ) from error
    dataset = dataset if train_on_all else with_held_out(dataset)
    for view in with_images(dataset.splits.get("val", []) + dataset.splits.get("test", [])):
        require_not_truncated(view.image)  # otherwise a truncated file would be found only after training
    return dataset


def read_as_trained(folder: Path, training_views: int) -> Dataset:
    """Read a dataset with the splits that a run used. The run's number of training views shows if it held any out."""
    dataset = read_dataset(folder, train_on_all=True)
    return dataset if len(dataset.splits["train"]) == training_views else with_held_out(dataset)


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


def _scale_cameras_to_images(dataset: Dataset, stored_size: SizeLookup) -> Dataset:
    """Scale the cameras' intrinsics if every image was resized by the same factor. Any other mismatch is an error.

    Photos are often resized after their poses were estimated.
    """
    sizes = {view: oriented_size(view, stored_size(view.image)) for view in with_images(dataset.views)}
    mismatched = [view for view, size in sizes.items() if size != (view.camera.width, view.camera.height)]
    if not mismatched:
        return dataset
    scale = max(sizes[mismatched[0]]) / max(mismatched[0].camera.width, mismatched[0].camera.height)
    for view in mismatched:
        if len(mismatched) < len(sizes) or not view.camera.scales_to(sizes[view], scale):
            raise size_mismatch_error(view, sizes[view])
    resized = {view: replace(view, camera=view.camera.resized(*size)) for view, size in sizes.items()}
    splits = {split: [resized.get(view, view) for view in views] for split, views in dataset.splits.items()}
    return replace(dataset, splits=splits).with_notes(
        f"The images are {scale:.3g} times the size that their cameras state, so the cameras are scaled to match."
    )

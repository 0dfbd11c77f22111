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
from .image_decode import image_size, require_whole
from .images import mismatch, size_as_seen


def read_dataset(folder: Path, train_on_all: bool = False) -> Dataset:
    """Every training view has an image, and every image has its camera's size. The caller announces the notes."""
    stored_size, latest = cache(image_size), (1, 1)

    def size_of(image: Path) -> tuple[int, int]:
        # A test pose often comes without its image. It can still be rendered, at the size of the one before it.
        nonlocal latest
        if image.is_file():
            latest = stored_size(image)
        return latest

    try:
        dataset = with_duplicates_merged(read_any_format(folder, size_of))
        require_count(folder, len(dataset.views), "views", MAX_DATASET_VIEWS)
        dataset = _fitted(without_missing(dataset, folder), stored_size)
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}. Check its name and permissions.") from error
    dataset = dataset if train_on_all else with_held_out(dataset)
    for view in with_images(dataset.splits.get("val", []) + dataset.splits.get("test", [])):
        require_whole(view.image)  # now, and not when training has ended
    return dataset


def read_as_trained(folder: Path, training_views: int) -> Dataset:
    """The dataset of a run that has this many training cameras: with views held out only if the run held them out."""
    dataset = read_dataset(folder, train_on_all=True)
    return dataset if len(dataset.splits["train"]) == training_views else with_held_out(dataset)


def split_views(dataset: Dataset, split: str, owner: Path) -> list[View]:
    if split not in dataset.splits:
        raise UserError(f"{owner} has no {split} views. Choose one of: {', '.join(dataset.splits)}.")
    return dataset.splits[split]


def scored_views(dataset: Dataset, split: str, owner: Path) -> tuple[str, list[View]]:
    """A split's name and its views that have images. `val` stands in for a `test` that has none."""
    for name in ("test", "val") if split == "test" else (split,):
        if views := with_images(dataset.splits.get(name, [])):
            return name, views
    choices = [name for name, views in dataset.splits.items() if with_images(views)]
    raise UserError(f"{owner} has no {split} views with images. Choose one of: {', '.join(choices)}.")


def _fitted(dataset: Dataset, stored_size: SizeLookup) -> Dataset:
    """Photos are often resized after their cameras were found. If all were alike, the cameras follow."""
    sizes = {view: size_as_seen(view, stored_size(view.image)) for view in with_images(dataset.views)}
    misfits = [view for view, size in sizes.items() if size != (view.camera.width, view.camera.height)]
    if not misfits:
        return dataset
    scale = max(sizes[misfits[0]]) / max(misfits[0].camera.width, misfits[0].camera.height)
    odd = misfits if len(misfits) < len(sizes) else [v for v in misfits if not v.camera.scales_to(sizes[v], scale)]
    if odd:
        raise mismatch(odd[0], sizes[odd[0]])
    resized = {view: replace(view, camera=view.camera.resized(*size)) for view, size in sizes.items()}
    splits = {split: [resized.get(view, view) for view in views] for split, views in dataset.splits.items()}
    return replace(dataset, splits=splits).with_notes(
        f"The images are {scale:.3g} times the size that their cameras state, so the cameras are scaled to match."
    )

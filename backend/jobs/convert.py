"""The `convert` job: write a dataset to a new folder in another format, with copies of its images' pixels."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ...datasets.dataset import SPLITS, Dataset, View, summarise_names
from ...datasets.errors import Message
from ...datasets.files import atomic_write, lock_folder
from ...datasets.format_names import WritableFormat
from ...datasets.formats.file_search import IMAGE_SUFFIXES, normalise_file_name
from ...datasets.formats.instant_ngp import DYNAMIC_MASK_PREFIX, dynamic_mask_path
from ...datasets.formats.write import require_writable_as, write_dataset
from ...datasets.splits import with_images
from ..io.dataset_loader import read_dataset
from ..io.image_decode import image_format_and_mode, image_size
from ..io.image_metadata import copy_without_metadata
from ..io.images import read_mask, read_view, write_png
from ..io.output_dir import OutputDir
from ..runtime.events import Job, Notice, ProgressCounter

RECORD = "convert.record"
MAX_STEM_LENGTH = 50  # a file name may have 255 bytes, and each character takes up to 4
UNPORTABLE_CHARACTERS = re.compile(r'[\\/:*?"<>|\x00-\x1f\ud800-\udfff]')


def convert(folder: Path, to: WritableFormat, out: Path, overwrite: bool) -> Job[dict[str, Any]]:
    # Loaders of the blender format need a test split. The other formats' tools hold views out themselves.
    dataset = _prepare_for_format(read_dataset(folder, train_on_all=to != "blender"), to)
    require_writable_as(dataset, to)
    for note in dataset.notes:
        yield Notice(note.cause if isinstance(note, Message) else note)  # hints name options that only `train` has
    # The camera files are staged elsewhere and copied in last, so that an unfinished folder is not read as a dataset.
    with TemporaryDirectory() as temporary, lock_folder(out):
        staging_dir = Path(temporary)
        staged = _target_views(dataset, to, staging_dir)
        splits = {split: [staged[view] for view in views] for split, views in dataset.splits.items()}
        written = write_dataset(staging_dir, replace(dataset, splits=splits), to)
        camera_files = [path.relative_to(staging_dir) for path in written]
        files = [path.relative_to(staging_dir) for view in staged.values() for path in view.files] + camera_files
        inputs = [folder, *(path for view in staged for path in view.files)]
        OutputDir(out, RECORD, "converted dataset").claim([out / name for name in files], overwrite, inputs)

        views, targets = with_images(dataset.views), _target_views(dataset, to, out)
        counter = ProgressCounter("Copying images", len(views))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for _ in pool.map(lambda view: _copy_view(view, targets[view], to), views):
                yield counter.advance()
        # The file by which a format is detected goes last of all.
        for name in sorted(camera_files, key=lambda name: name.stem in ("transforms", "transforms_train", "cameras")):
            with atomic_write(out / name) as temp_file:
                shutil.copyfile(staging_dir / name, temp_file)
    return {"out": out, "format": to, "splits": {split: len(views) for split, views in dataset.splits.items()}}


def _prepare_for_format(dataset: Dataset, to: WritableFormat) -> Dataset:
    """Return the dataset with the splits that the format's tools can open, in the coordinates of its own files."""
    splits = {split: dataset.splits[split] for split in SPLITS if split in dataset.splits}
    if dataset.format == "llff":  # the LLFF reader recentres and rescales the poses, which is undone here
        moved = {
            view: replace(view, camera=view.camera.transformed(dataset.dataset_to_scene)) for view in dataset.views
        }
        splits = {split: [moved[view] for view in views] for split, views in splits.items()}
        dataset = replace(dataset, dataset_to_scene=np.eye(4))
    if to == "colmap" and (imageless := len(dataset.views) - len(with_images(dataset.views))):
        splits = {split: kept for split, views in splits.items() if (kept := with_images(views))}
        dataset = dataset.with_notes(f"A COLMAP model cannot hold poses without images, so {imageless} are left out.")
    if to in ("blender", "nerfstudio") and len(splits) == 2:
        absent, other = ("val", "test") if "test" in splits else ("test", "val")
        splits[absent] = splits[other]
        dataset = dataset.with_notes(f"Tools for the {to} format need all three splits, so {absent} repeats {other}.")
    if lost := [view.depth.name for view in dataset.views if view.depth and not _has_depth(view)]:
        dataset = dataset.with_notes(
            f"Depth files that are missing or not images are left out: {summarise_names(lost)}."
        )
    return replace(dataset, splits=splits)


def _has_depth(view: View) -> bool:
    return view.depth is not None and view.depth.suffix.lower() in (*IMAGE_SUFFIXES, ".npy") and view.depth.is_file()


def _target_views(dataset: Dataset, to: WritableFormat, root: Path) -> dict[View, View]:
    """Map each view to one whose files lie in `root`, with unique and portable names.

    Only the last part of a file's path is kept, so that no name can lead out of `root`.
    """
    split_of = {view: split for split in ("val", "test", "train") for view in dataset.splits.get(split, [])}
    stems = {
        view: UNPORTABLE_CHARACTERS.sub("_", view.image.stem).lstrip(".")[:MAX_STEM_LENGTH] or "view"
        for view in dataset.views
    }
    if to != "blender" and len(set(map(normalise_file_name, stems.values()))) < len(stems):
        stems = {view: f"{split_of[view]}_{stem}" for view, stem in stems.items()}
    any_mask = any(view.mask for view in stems)  # nerfstudio needs a mask for every frame or for none
    targets, taken = {}, set()
    for number, (view, stem) in enumerate(stems.items()):
        subfolder = split_of[view] if to == "blender" else "images"
        while (subfolder, normalise_file_name(stem)) in taken or stem.startswith(DYNAMIC_MASK_PREFIX):
            stem = f"{number}_{stem}"
        taken.add((subfolder, normalise_file_name(stem)))
        image = root / subfolder / (stem + (view.image.suffix if _can_copy_unchanged(view, to) else ".png"))
        mask = depth = None
        if any_mask and view.image.is_file():
            in_masks_folder = root / "masks" / (f"{subfolder}/{image.name}" if to == "blender" else f"{image.name}.png")
            mask = dynamic_mask_path(image) if to == "instant-ngp" else in_masks_folder
        if view.depth and _has_depth(view):
            depth = root / "depth" / (subfolder if to == "blender" else "") / (stem + view.depth.suffix)
        targets[view] = View(view.camera, image, mask, depth)
    return targets


def _can_copy_unchanged(view: View, to: WritableFormat) -> bool:
    """Return whether the format's tools read the image as nerfsmith does. If not, it must become an RGBA PNG."""
    if not view.image.is_file() or image_size(view.image) != (view.camera.width, view.camera.height):
        return False
    kind = view.image.suffix if to == "blender" else view.image.suffix.lower(), *image_format_and_mode(view.image)
    rgb_kinds = (".png", "PNG", "RGB"), (".jpg", "JPEG", "RGB"), (".jpeg", "JPEG", "RGB")
    return kind == (".png", "PNG", "RGBA") or (to != "blender" and kind in rgb_kinds)


def _copy_view(view: View, target: View, to: WritableFormat) -> None:
    if _can_copy_unchanged(view, to):
        _copy_image(view.image, target.image)
    else:
        write_png(target.image, read_view(view, 1))
    if target.mask:
        mask = read_mask(view, 1)
        mask = np.ones((view.camera.height, view.camera.width), bool) if mask is None else mask
        # instant-ngp's masks are white where pixels are left out, and the other formats' where they are used.
        write_png(target.mask, np.where(mask != (to == "instant-ngp"), 255, 0).astype(np.uint8))
    if view.depth and target.depth:
        _copy_image(view.depth, target.depth)


def _copy_image(source: Path, target: Path) -> None:
    with atomic_write(target) as temp_file:
        copy_without_metadata(source, temp_file)

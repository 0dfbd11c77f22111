"""The `convert` job: a dataset in another format, with copies of its images, in a folder of its own."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ...datasets.dataset import SPLITS, Dataset, View
from ...datasets.errors import Message
from ...datasets.files import atomic_write, lock_folder
from ...datasets.format_names import WritableFormat
from ...datasets.formats.file_search import IMAGE_SUFFIXES, normalise_file_name
from ...datasets.formats.instant_ngp import DYNAMIC_MASK_PREFIX, dynamic_mask_path
from ...datasets.formats.write import require_writable_as, write_dataset
from ...datasets.splits import with_images
from ..io.dataset_loader import read_dataset
from ..io.image_decode import encoding_of, image_size, require_whole
from ..io.images import read_mask, read_view, write_png
from ..io.output_dir import OutputDir
from ..runtime.events import Job, Notice, ProgressCounter

RECORD = "convert.record"
LONGEST_STEM = 50  # characters, which take up to 4 of a file name's 255 bytes each
UNPORTABLE = re.compile(r'[\\/:*?"<>|\x00-\x1f\ud800-\udfff]')


def convert(folder: Path, to: WritableFormat, out: Path, overwrite: bool) -> Job[dict[str, Any]]:
    # The paper's loaders need a test split. The other formats' tools hold views out themselves.
    dataset = _adapted(read_dataset(folder, train_on_all=to != "blender"), to)
    require_writable_as(dataset, to)
    for note in dataset.notes:
        yield Notice(note.cause if isinstance(note, Message) else note)  # the hints name options of `train`
    # The camera files are made apart and moved in last, so that an unfinished folder is not taken for a dataset.
    with TemporaryDirectory() as temporary, lock_folder(out):
        stage = Path(temporary)
        staged = _placed(dataset, to, stage)
        splits = {split: [staged[view] for view in views] for split, views in dataset.splits.items()}
        camera_files = [path.relative_to(stage) for path in write_dataset(stage, replace(dataset, splits=splits), to)]
        files = [path.relative_to(stage) for view in staged.values() for path in view.files] + camera_files
        inputs = [folder, *(path for view in staged for path in view.files)]
        OutputDir(out, RECORD, "converted dataset").claim([out / name for name in files], overwrite, inputs)

        views, targets = with_images(dataset.views), _placed(dataset, to, out)
        counter = ProgressCounter("Copying images", len(views))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for _ in pool.map(lambda view: _copy_view(view, targets[view], to), views):
                yield counter.advance()
        for name in sorted(camera_files, key=lambda name: name.stem in ("transforms", "transforms_train", "cameras")):
            _copy(stage / name, out / name)
    return {"out": out, "format": to, "splits": {split: len(views) for split, views in dataset.splits.items()}}


def _adapted(dataset: Dataset, to: WritableFormat) -> Dataset:
    """With the splits that the format's tools can open, in the coordinates of the dataset's own files."""
    splits = {split: dataset.splits[split] for split in SPLITS if split in dataset.splits}
    if dataset.format == "llff":
        moved = {
            view: replace(view, camera=view.camera.transformed(dataset.dataset_to_scene)) for view in dataset.views
        }
        splits = {split: [moved[view] for view in views] for split, views in splits.items()}
        dataset = replace(dataset, dataset_to_scene=np.eye(4))
    if to == "colmap" and (bare := len(dataset.views) - len(with_images(dataset.views))):
        splits = {split: kept for split, views in splits.items() if (kept := with_images(views))}
        dataset = dataset.with_notes(f"A COLMAP model cannot hold poses without images, so {bare} are left out.")
    if to in ("blender", "nerfstudio") and len(splits) == 2:
        lacking, other = ("val", "test") if "test" in splits else ("test", "val")
        splits[lacking] = splits[other]
        dataset = dataset.with_notes(f"Tools for the {to} format need all three splits, so {lacking} repeats {other}.")
    return replace(dataset, splits=splits)


def _placed(dataset: Dataset, to: WritableFormat, root: Path) -> dict[View, View]:
    """Where each view's files go. Only the last part of a name is kept, so that none leads out of `root`."""
    split_of = {view: split for split in ("val", "test", "train") for view in dataset.splits.get(split, [])}
    stems = {view: UNPORTABLE.sub("_", view.image.stem).lstrip(".")[:LONGEST_STEM] or "view" for view in dataset.views}
    if to != "blender" and len(set(map(normalise_file_name, stems.values()))) < len(stems):
        stems = {view: f"{split_of[view]}_{stem}" for view, stem in stems.items()}
    any_mask = any(view.mask for view in stems)  # nerfstudio needs a mask for every frame or for none
    placed, taken = {}, set()
    for number, (view, stem) in enumerate(stems.items()):
        place = split_of[view] if to == "blender" else "images"
        while (place, normalise_file_name(stem)) in taken or stem.startswith(DYNAMIC_MASK_PREFIX):
            stem = f"{number}_{stem}"
        taken.add((place, normalise_file_name(stem)))
        image = root / place / (stem + (view.image.suffix if _is_usable_as_is(view, to) else ".png"))
        mask = depth = None
        if any_mask and view.image.is_file():
            beside = root / "masks" / (f"{place}/{image.name}" if to == "blender" else f"{image.name}.png")
            mask = dynamic_mask_path(image) if to == "instant-ngp" else beside
        if view.depth and view.depth.suffix.lower() in (*IMAGE_SUFFIXES, ".npy") and view.depth.is_file():
            depth = root / "depth" / (place if to == "blender" else "") / (stem + view.depth.suffix)
        placed[view] = View(view.camera, image, mask, depth)
    return placed


def _is_usable_as_is(view: View, to: WritableFormat) -> bool:
    """Whether the format's tools read the image's file as we do. If not, it is written again as an RGBA PNG."""
    if not view.image.is_file() or image_size(view.image) != (view.camera.width, view.camera.height):
        return False
    kind = view.image.suffix if to == "blender" else view.image.suffix.lower(), *encoding_of(view.image)
    others = (".png", "PNG", "RGB"), (".jpg", "JPEG", "RGB"), (".jpeg", "JPEG", "RGB")
    return kind == (".png", "PNG", "RGBA") or (to != "blender" and kind in others)


def _copy_view(view: View, target: View, to: WritableFormat) -> None:
    if _is_usable_as_is(view, to):
        require_whole(view.image)
        _copy(view.image, target.image)
    else:
        write_png(target.image, read_view(view, 1))
    if target.mask:
        used = read_mask(view, 1)
        used = np.ones((view.camera.height, view.camera.width), bool) if used is None else used
        write_png(target.mask, np.where(used != (to == "instant-ngp"), 255, 0).astype(np.uint8))
    if view.depth and target.depth:
        _copy(view.depth, target.depth)


def _copy(source: Path, target: Path) -> None:
    with atomic_write(target) as draft:
        shutil.copyfile(source, draft)

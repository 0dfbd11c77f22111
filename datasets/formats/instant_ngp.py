"""Read and write instant-ngp's format: every transforms file in a folder, most often one named transforms.json."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..cameras import focus_point
from ..dataset import SPLITS, Dataset, View, summarise_names
from ..files import write_json
from ..read_log import ReadLog
from .file_search import FileFinder
from .intrinsics import FOCAL_KEYS, JsonObject
from .nerfstudio import TRANSFORMS_FILE
from .ply import POINTS_FILE, read_points_if_any, write_ply
from .transforms_file import SPLIT_WORDS, SizeLookup, TransformsFile, merge_frame_keys, transforms_content

# A transforms.json with any of these keys is detected as this format, unless it also has one of nerfstudio's.
IDENTIFYING_KEYS = FOCAL_KEYS - {"fl_x", "fl_y"} | {"aabb_scale", "scale", "offset", "is_fisheye", "sharpness"}
DYNAMIC_MASK_PREFIX = "dynamic_mask_"  # Unlike other masks, these are white on the pixels to ignore.
AABB_SCALE = 16  # This leaves room for the surroundings of a photographed subject.


def dynamic_mask_path(image: Path) -> Path:
    return image.with_name(f"{DYNAMIC_MASK_PREFIX}{image.stem}.png")


def read_transforms_files(folder: Path) -> list[TransformsFile]:
    """Read every transforms file in `folder`, with transforms.json first. Other JSON files are skipped."""
    paths = sorted(folder.glob("[!.]*.[jJ][sS][oO][nN]"), key=lambda path: (path.name.lower() != TRANSFORMS_FILE, path))
    return [file for path in paths if path.is_file() and (file := TransformsFile.try_read(path))]


def read_instant_ngp(folder: Path, size_of: SizeLookup) -> Dataset:
    """Read and merge the folder's transforms files.

    A file belongs to `val` or `test` if it has that word in its name or lies in that subfolder. `scale` and `offset`
    are not read, because they only place the scene in instant-ngp's unit cube.
    """
    files = [(_split_from_name(file.path), file) for file in read_transforms_files(folder)]
    finder = FileFinder(folder)
    files += [(split, TransformsFile.read(path)) for split in SPLITS[1:] if (path := finder.find(_split_path(split)))]
    splits: dict[str, list[View]] = {}
    log = ReadLog()
    for split, file in sorted(files, key=lambda entry: SPLITS.index(entry[0])):
        seen = {view.image for view in splits.get(split, [])}  # A backup copy of a file must not repeat its views.
        views = [view for view in file.views(size_of, log, merge_frame_keys) if view.image not in seen]
        splits[split] = [*splits.get(split, []), *map(_with_dynamic_mask, views)]
    training = [file.path.name for split, file in files if split == "train"]
    if len(training) > 1:
        log.notes.append(f"The training views are those of {summarise_names(training)} together.")
    splits = {split: views for split, views in splits.items() if views}
    points = read_points_if_any(folder)
    return log.added_to(Dataset(splits, files[0][1].dataset_to_scene, format="instant-ngp", points=points))


def write_instant_ngp(folder: Path, dataset: Dataset) -> list[Path]:
    """Write a transforms file for each split, and the points. Return their paths.

    instant-ngp trains on every transforms file in the folder that it is given, so `val` and `test` go into subfolders.
    """
    written, placement = [], _placement_keys(dataset.views)
    for split in SPLITS:
        if views := dataset.splits.get(split):
            content = transforms_content(folder, views, dataset.dataset_to_scene)
            if split != "train":
                for frame in content["frames"]:
                    frame |= {key: f"../{path}" for key, path in frame.items() if key.endswith("_path")}
            written.append(folder / _split_path(split))
            write_json(written[-1], placement | content)
    return written + ([write_ply(folder / POINTS_FILE, dataset.points)] if dataset.points else [])


def _split_path(split: str) -> str:
    """Return the path of a split's transforms file, relative to the dataset's folder."""
    return TRANSFORMS_FILE if split == "train" else f"{split}/{TRANSFORMS_FILE}"


def _split_from_name(path: Path) -> str:
    words = re.findall("[a-z]+", path.stem.lower())
    return next((split for split in SPLITS if set(SPLIT_WORDS[split]) & set(words)), "train")


def _with_dynamic_mask(view: View) -> View:
    mask = dynamic_mask_path(view.image)
    return replace(view, mask=mask) if view.mask is None and mask.is_file() else view


def _placement_keys(views: list[View]) -> JsonObject:
    """Return the `aabb_scale`, `scale` and `offset` that place the cameras as instant-ngp's own converter would.

    The cameras then look at the centre of its unit cube from a mean distance of 4 × 0.33.
    """
    cameras = [view.camera for view in views]
    focus = focus_point(cameras)
    scale = 4 * 0.33 / (float(np.mean([np.linalg.norm(camera.position - focus) for camera in cameras])) or 4)
    return {"aabb_scale": AABB_SCALE, "scale": scale, "offset": (0.5 - scale * focus).tolist()}

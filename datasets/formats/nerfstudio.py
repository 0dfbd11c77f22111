"""Read and write nerfstudio's format: one transforms.json, in which lists of file names define the splits."""

from functools import partial
from pathlib import Path

from ..dataset import SPLITS, Dataset, View, summarise_names
from ..files import write_json
from ..read_log import ReadLog
from .file_search import FileFinder
from .intrinsics import JsonObject
from .ply import POINTS_FILE, read_ply, write_ply
from .transforms_file import SizeLookup, TransformsFile, note_unread_files, transforms_content

TRANSFORMS_FILE = "transforms.json"
# A transforms.json with any of these keys is detected as this format.
IDENTIFYING_KEYS = {"camera_model", "applied_transform", "ply_file_path", *(f"{split}_filenames" for split in SPLITS)}


def read_nerfstudio(file: TransformsFile, size_of: SizeLookup) -> Dataset:
    """Read the dataset in its saved coordinates. `applied_transform` is already part of the poses and the points."""
    finder, log = FileFinder(file.path.parent), ReadLog()
    views = sorted(file.views(size_of, log, partial(_merge_keys, log)), key=lambda view: view.image)
    splits = _read_splits(file, finder, views, log)
    note_unread_files(file.path.parent, [], log)
    with file.error_context('"ply_file_path"'):
        ply = finder.find_or_expected(file.top["ply_file_path"]) if file.top.get("ply_file_path") else None
    found = ply is not None and ply.is_file()
    if ply and not found:
        log.notes.append(f"The point cloud {ply} is missing, so only the cameras place the scene.")
    points = read_ply(ply) if ply and found else None
    return log.added_to(Dataset(splits, file.dataset_to_scene, format="nerfstudio", points=points))


def write_nerfstudio(folder: Path, dataset: Dataset) -> list[Path]:
    content: JsonObject = {"camera_model": "OPENCV"}
    if held_out := dataset.splits.get("test") or dataset.splits.get("val"):
        for split in SPLITS:  # If any list is given, nerfstudio needs all three.
            views = dataset.splits.get(split) or ([] if split == "train" else held_out)
            content[f"{split}_filenames"] = [view.image.relative_to(folder).as_posix() for view in views]
    if dataset.points:
        content["ply_file_path"] = POINTS_FILE
    content |= transforms_content(folder, dataset.views, dataset.dataset_to_scene, with_angle=False)
    write_json(folder / TRANSFORMS_FILE, content)
    return [folder / TRANSFORMS_FILE] + ([write_ply(folder / POINTS_FILE, dataset.points)] if dataset.points else [])


def _merge_keys(log: ReadLog, top: JsonObject, frame: JsonObject) -> JsonObject:
    """Let a frame's keys override the top-level ones, since nobody writes a value for one frame to have it ignored."""
    top, frame = _with_distortion_unpacked(top), _with_distortion_unpacked(frame)
    if any(top[key] != frame[key] for key in top.keys() & frame.keys()):
        log.notes.append("Some frames have other intrinsics than the top of the file. The frames' own are used.")
    return top | frame


def _with_distortion_unpacked(keys: JsonObject) -> JsonObject:
    if "distortion_params" not in keys:
        return keys
    return keys | dict(zip(("k1", "k2", "k3", "k4", "p1", "p2"), keys["distortion_params"], strict=True))


def _read_splits(file: TransformsFile, finder: FileFinder, views: list[View], log: ReadLog) -> dict[str, list[View]]:
    """Split the views by the file's lists. Without `train_filenames`, training has the views that no list names."""
    by_image, splits = {view.image: view for view in views}, {}
    for split in SPLITS:
        if (key := f"{split}_filenames") in file.top:
            with file.error_context(f'"{key}"'):
                images = {finder.image_path(name): name for name in file.top[key]}
                images = {image: name for image, name in images.items() if image not in log.unusable}
                if unknown := [name for image, name in images.items() if image not in by_image]:
                    raise ValueError(f"no frame has {summarise_names(unknown)}")
                splits[split] = [by_image[image] for image in images]
    assigned = {view for chosen in splits.values() for view in chosen}
    unlisted = [view for view in views if view not in assigned]
    if unlisted and "train" in splits:
        names = summarise_names([view.image.name for view in unlisted])
        log.notes.append(f"Frames that no list of file names has are left out ({len(unlisted)}): {names}.")
    splits = {"train": unlisted} | splits
    return {split: chosen for split, chosen in splits.items() if chosen}

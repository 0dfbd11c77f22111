"""Read and write the NeRF-synthetic (Blender) format: transforms_{train,val,test}.json and folders of RGBA images."""

from pathlib import Path

from ..dataset import SPIRAL, SPLITS, Dataset
from ..errors import UserError
from ..read_log import ReadLog
from .file_search import FileFinder
from .ply import POINTS_FILE, read_points_if_any, write_ply
from .pose_lag import POSE_LAG_NOTE, fix_pose_lag
from .transforms_file import SPLIT_WORDS, SizeLookup, TransformsFile, note_unread_files, write_transforms


def transforms_path(folder: Path, split: str) -> Path:
    return folder / f"transforms_{split}.json"


def image_path(folder: Path, split: str, number: int) -> Path:
    return folder / split / f"r_{number}.png"


def find_transforms(folder: Path, split: str) -> Path | None:
    return FileFinder(folder).find(*(transforms_path(folder, word).name for word in SPLIT_WORDS.get(split, [split])))


def write_synthetic(folder: Path, dataset: Dataset) -> list[Path]:
    """Write the transforms files and the points, and return their paths.

    Any camera can be stored, because the files also have the keys for intrinsics that instant-ngp added to the format.
    """
    written = [transforms_path(folder, split) for split in dataset.splits]
    for path, views in zip(written, dataset.splits.values(), strict=True):
        write_transforms(path, views, dataset.dataset_to_scene)
    return written + ([write_ply(folder / POINTS_FILE, dataset.points)] if dataset.points else [])


def read_synthetic(folder: Path, size_of: SizeLookup | None = None) -> Dataset:
    """Read a NeRF-synthetic (Realistic Synthetic 360°) dataset. Only the training split is required.

    Without `size_of`, the files must be as nerfsmith writes them: with each image's size, and no unusable frame.
    """
    paths = {split: find_transforms(folder, split) for split in (*SPLITS, SPIRAL)}
    if not paths["train"]:
        raise UserError(f"{transforms_path(folder, 'train')} is missing.", "Restore it.")
    originals = {split: TransformsFile.read(path) for split, path in paths.items() if path}
    files = {split: fix_pose_lag(file) for split, file in originals.items()}
    log = ReadLog(strict=size_of is None)
    splits = {split: views for split, file in files.items() if (views := file.views(size_of, log))}
    if "test" in splits and "val" not in splits:
        log.notes.append("The dataset has no validation split of its own.")
    if repaired := [file.path.name for split, file in files.items() if file is not originals[split]]:
        log.notes.append(POSE_LAG_NOTE.format(names=", ".join(repaired)))
    note_unread_files(folder, [file.path for file in files.values()], log)
    return log.added_to(Dataset(splits, files["train"].dataset_to_scene, points=read_points_if_any(folder)))

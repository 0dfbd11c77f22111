"""The Realistic Synthetic 360 format: transforms_{train,val,test}.json beside folders of RGBA images."""

from pathlib import Path

from .dataset import SPIRAL, SPLITS, Dataset
from .errors import UserError
from .transforms import SizeLookup, read_transforms, write_transforms


def transforms_path(folder: Path, split: str) -> Path:
    return folder / f"transforms_{split}.json"


def image_path(folder: Path, split: str, number: int) -> Path:
    return folder / split / f"r_{number}.png"


def write_synthetic(folder: Path, dataset: Dataset) -> None:
    """Write the transforms files. The images are the caller's to write."""
    for split, views in dataset.splits.items():
        write_transforms(transforms_path(folder, split), views, dataset.dataset_to_scene)


def read_synthetic(folder: Path, size_of: SizeLookup | None = None) -> Dataset:
    """Only the training split is required."""
    if not transforms_path(folder, "train").is_file():
        cause = "has no transforms_train.json" if folder.is_dir() else "is not a folder"
        raise UserError(
            f"{folder} {cause}. Choose a Realistic Synthetic, LLFF or DeepVoxels dataset, or `capture` one."
        )
    paths = {split: transforms_path(folder, split) for split in (*SPLITS, SPIRAL)}
    files = {split: read_transforms(path, size_of) for split, path in paths.items() if path.is_file()}
    return Dataset({split: views for split, (views, _) in files.items() if views}, files["train"][1])

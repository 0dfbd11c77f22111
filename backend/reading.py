"""Opening a dataset folder for training or scoring."""

from pathlib import Path

from ..datasets.dataset import Dataset, View
from ..datasets.deepvoxels import INTRINSICS, read_deepvoxels
from ..datasets.errors import UserError
from ..datasets.llff import POSES, read_llff
from ..datasets.synthetic import read_synthetic, transforms_path
from .images import image_size


def read_dataset(folder: Path) -> Dataset:
    sizes: list[tuple[int, int]] = []

    def size_of(image: Path) -> tuple[int, int]:
        # A test pose often comes without its image. It can still be rendered, at the size of the one before it.
        if image.is_file() or not sizes:
            sizes.append(image_size(image))
        return sizes[-1]

    if not transforms_path(folder, "train").is_file():
        if (folder / POSES).is_file():
            return read_llff(folder, image_size)
        scenes = [
            path.parent for pattern in (INTRINSICS, f"train/*/{INTRINSICS}") for path in sorted(folder.glob(pattern))
        ]
        if len(scenes) == 1:
            return read_deepvoxels(scenes[0], image_size)
        if scenes:
            raise UserError(f"{folder} holds several DeepVoxels scenes. Choose one, such as {scenes[0]}.")
    dataset = read_synthetic(folder, size_of)
    if "train" not in dataset.splits:
        raise UserError(f"{transforms_path(folder, 'train')} lists no frames. Capture some training views.")
    return dataset


def split_views(dataset: Dataset, split: str, owner: Path) -> list[View]:
    if split not in dataset.splits:
        raise UserError(f"{owner} has no {split} views. Choose one of: {', '.join(dataset.splits)}.")
    return dataset.splits[split]

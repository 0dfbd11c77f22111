"""nerfstudio's format: one transforms.json, whose lists of file names make the splits."""

from pathlib import Path

from .dataset import SPLITS, Dataset, View, listed
from .files import write_json
from .finding import Finder
from .ply import POINTS, read_ply, write_ply
from .transforms import Keys, SizeLookup, TransformsFile, transforms_content

TRANSFORMS = "transforms.json"
OWN_KEYS = {"camera_model", "applied_transform", "ply_file_path", *(f"{split}_filenames" for split in SPLITS)}


def read_nerfstudio(file: TransformsFile, size_of: SizeLookup) -> Dataset:
    """In the saved coordinates: `applied_transform` is already in the poses and the points."""
    finder = Finder(file.path.parent)
    splits = _splits(file, finder, sorted(file.views(size_of, _top_wins), key=lambda view: view.image))
    with file.blaming('"ply_file_path"'):
        ply = finder.expected(file.top["ply_file_path"]) if file.top.get("ply_file_path") else None
    found = ply is not None and ply.is_file()
    notes = (f"The point cloud {ply} is missing, so only the cameras place the scene.",) if ply and not found else ()
    points = read_ply(ply) if ply and found else None
    return Dataset(splits, file.dataset_to_scene, format="nerfstudio", points=points, notes=notes)


def write_nerfstudio(folder: Path, dataset: Dataset) -> list[Path]:
    content: Keys = {"camera_model": "OPENCV"}
    if held_out := dataset.splits.get("test") or dataset.splits.get("val"):
        for split in SPLITS:  # given one list, nerfstudio needs all three
            views = dataset.splits.get(split) or ([] if split == "train" else held_out)
            content[f"{split}_filenames"] = [view.image.relative_to(folder).as_posix() for view in views]
    if dataset.points:
        content["ply_file_path"] = POINTS
    content |= transforms_content(folder, dataset.views, dataset.dataset_to_scene, angle=False)
    write_json(folder / TRANSFORMS, content)
    return [folder / TRANSFORMS] + ([write_ply(folder / POINTS, dataset.points)] if dataset.points else [])


def _top_wins(top: Keys, frame: Keys) -> Keys:
    keys = frame | top
    if "distortion_params" in top or "distortion_params" in frame:
        keys |= zip(("k1", "k2", "k3", "k4", "p1", "p2"), keys["distortion_params"], strict=True)
    return keys


def _splits(file: TransformsFile, finder: Finder, views: list[View]) -> dict[str, list[View]]:
    """Without a list of its own, training has the views that no other list names."""
    by_image, splits = {view.image: view for view in views}, {}
    for split in SPLITS:
        if (key := f"{split}_filenames") in file.top:
            with file.blaming(f'"{key}"'):
                images = {finder.image(name): name for name in file.top[key]}
                if unknown := [name for image, name in images.items() if image not in by_image]:
                    raise ValueError(f"no frame has {listed(unknown)}")
                splits[split] = [by_image[image] for image in images]
    taken = {view for chosen in splits.values() for view in chosen}
    splits = {"train": [view for view in views if view not in taken]} | splits
    return {split: chosen for split, chosen in splits.items() if chosen}

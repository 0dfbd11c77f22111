"""instant-ngp's format: every transforms file in a folder, most often one named transforms.json."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from .cameras import focus_point
from .dataset import SPLITS, Dataset, View, listed
from .files import write_json
from .finding import Finder
from .nerfstudio import TRANSFORMS
from .ply import POINTS, read_points_in, write_ply
from .transforms import Keys, SizeLookup, TransformsFile, transforms_content

FOCAL_KEYS = {"x_fov", "y_fov", "fl_x", "fl_y", "camera_angle_x", "camera_angle_y"}
OWN_KEYS = FOCAL_KEYS - {"fl_x", "fl_y"} | {"aabb_scale", "scale", "offset", "is_fisheye", "sharpness"}
MASK_PREFIX = "dynamic_mask_"  # such a mask is white where the others are black: on the pixels to ignore
AABB_SCALE = 16  # room for the surroundings of a photographed subject


def dynamic_mask_path(image: Path) -> Path:
    return image.with_name(f"{MASK_PREFIX}{image.stem}.png")


def transforms_files(folder: Path) -> list[TransformsFile]:
    """transforms.json comes first. JSON files of other kinds are passed over."""
    paths = sorted(folder.glob("[!.]*.[jJ][sS][oO][nN]"), key=lambda path: (path.name.lower() != TRANSFORMS, path))
    return [file for path in paths if path.is_file() and (file := TransformsFile.read_if_any(path))]


def read_instant_ngp(folder: Path, size_of: SizeLookup) -> Dataset:
    """A file with `val` or `test` in its name, or in such a subfolder, is that split. `scale` and `offset` only place
    the scene in instant-ngp's own cube, and are not read."""
    files = [(_split_of(file.path), file) for file in transforms_files(folder)]
    finder = Finder(folder)
    files += [(split, TransformsFile.read(path)) for split in SPLITS[1:] if (path := finder.file(_place_of(split)))]
    splits: dict[str, list[View]] = {}
    for split, file in sorted(files, key=lambda entry: SPLITS.index(entry[0])):
        seen = {view.image for view in splits.get(split, [])}  # a backup of a file adds nothing
        views = [_with_mask(view) for view in file.views(size_of, _frame_wins) if view.image not in seen]
        splits[split] = splits.get(split, []) + views
    training = [file.path.name for split, file in files if split == "train"]
    notes = (f"The training views are those of {listed(training)} together.",) if len(training) > 1 else ()
    splits = {split: views for split, views in splits.items() if views}
    return Dataset(
        splits, files[0][1].dataset_to_scene, format="instant-ngp", points=read_points_in(folder), notes=notes
    )


def write_instant_ngp(folder: Path, dataset: Dataset) -> list[Path]:
    """instant-ngp trains on every file in the folder that it is given, so the other splits go into subfolders."""
    written, placement = [], _placement(dataset.views)
    for split in SPLITS:
        if views := dataset.splits.get(split):
            content = transforms_content(folder, views, dataset.dataset_to_scene)
            if split != "train":
                for frame in content["frames"]:
                    frame |= {key: f"../{path}" for key, path in frame.items() if key.endswith("_path")}
            written.append(folder / _place_of(split))
            write_json(written[-1], placement | content)
    return written + ([write_ply(folder / POINTS, dataset.points)] if dataset.points else [])


def _place_of(split: str) -> str:
    return TRANSFORMS if split == "train" else f"{split}/{TRANSFORMS}"


def _split_of(path: Path) -> str:
    words = re.findall("[a-z]+", path.stem.lower())
    return next((split for split in SPLITS if split in words), "train")


def _frame_wins(top: Keys, frame: Keys) -> Keys:
    """A frame with any focal length of its own has none from the top."""
    replaced = FOCAL_KEYS if FOCAL_KEYS & frame.keys() else set()
    return {key: value for key, value in top.items() if key not in replaced} | frame


def _with_mask(view: View) -> View:
    mask = dynamic_mask_path(view.image)
    return replace(view, mask=mask) if view.mask is None and mask.is_file() else view


def _placement(views: list[View]) -> Keys:
    """Where instant-ngp's own converter would have moved the cameras: about the middle of its cube, 4 × 0.33 away."""
    cameras = [view.camera for view in views]
    focus = focus_point(cameras)
    scale = 4 * 0.33 / (float(np.mean([np.linalg.norm(camera.position - focus) for camera in cameras])) or 4)
    return {"aabb_scale": AABB_SCALE, "scale": scale, "offset": (0.5 - scale * focus).tolist()}

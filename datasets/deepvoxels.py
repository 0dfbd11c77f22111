"""The DeepVoxels format: {train,validation,test}/SCENE/{rgb,pose}, with intrinsics.txt in the training folder."""

from pathlib import Path

import numpy as np

from .cameras import OPENCV_TO_OPENGL, Camera
from .dataset import Dataset, View
from .errors import UserError
from .finding import Finder, photos_in
from .limits import MOST_VIEWS, require_count, require_file_size
from .transforms import SizeLookup
from .validation import LARGEST_NUMBER, rigid_pose

INTRINSICS = "intrinsics.txt"
LARGEST_FILE = 2**20


def find_scenes(folder: Path) -> list[Path]:
    """The training folder of each scene."""
    places = (folder, *sorted(folder.glob("train/*/")))
    return [place for place in places if (place / "pose").is_dir() and Finder(place).file(INTRINSICS)]


def read_deepvoxels(folder: Path, size_of: SizeLookup) -> Dataset:
    """`folder` is one scene's training folder. If it lies in `train`, the other splits are found beside that."""
    focal_per_height, inverted = _read_intrinsics(Finder(folder).expected(INTRINSICS))
    folders = {"train": folder}
    if (place := folder.resolve()).parent.name == "train":
        folders |= {"val": place.parents[1] / "validation" / place.name, "test": place.parents[1] / "test" / place.name}
    found = {split: _read_views(path, focal_per_height, inverted, size_of) for split, path in folders.items()}
    splits = {split: views for split, views in found.items() if views}
    if "train" not in splits:
        raise UserError(f"{folder} has {INTRINSICS}, but no rgb/*.png and pose/*.txt. Add the views.")
    radius = float(np.mean([np.linalg.norm(view.camera.position) for views in splits.values() for view in views]))
    return Dataset(splits, family="deepvoxels", bounds=(max(radius - 1, 0.0), radius + 1), format="deepvoxels")


def _read_intrinsics(path: Path) -> tuple[float, bool]:
    """The first line has the focal length. The last has the size, unless a world-to-camera flag follows it."""
    try:
        rows = [[float(word) for word in line.split()] for line in _read_text(path).splitlines() if line.strip()]
        if len(rows) < 2:
            raise ValueError("it has too few lines")
        flag = rows.pop()[0] if len(rows[-1]) == 1 else 0
        height, _ = rows[-1]
        if not 1 / LARGEST_NUMBER < rows[0][0] / height < LARGEST_NUMBER:
            raise ValueError("the focal length and height must be positive")
        return rows[0][0] / height, bool(flag)
    except (ValueError, ZeroDivisionError) as error:
        raise UserError(
            f"{path} must begin with the focal length and end with the height and width: {error}."
        ) from error


def _read_views(folder: Path, focal_per_height: float, inverted: bool, size_of: SizeLookup) -> list[View]:
    poses = sorted(folder.glob("pose/[!.]*.[tT][xX][tT]"))
    require_count(folder / "pose", len(poses), "poses", MOST_VIEWS)
    views = []
    for path, image in zip(poses, _images_of(poses, folder), strict=True):
        width, height = size_of(image)
        focal = focal_per_height * height
        try:
            if len(numbers := _read_text(path).split()) != 16:
                raise ValueError(f"it has {len(numbers)}")
            pose = rigid_pose(np.reshape(numbers, (4, 4)))
        except ValueError as error:
            raise UserError(f"{path} is not a pose of 16 numbers: {error}. Repair or remove the view.") from error
        pose = (np.linalg.inv(pose) if inverted else pose) @ OPENCV_TO_OPENGL
        views.append(View(Camera(pose, width, height, focal, focal, width / 2, height / 2), image))
    return views


def _images_of(poses: list[Path], folder: Path) -> list[Path]:
    """Paired by name, so that a missing image shifts nothing, or else by order as in the released code."""
    images = photos_in(folder / "rgb")
    if {image.stem for image in images} <= {pose.stem for pose in poses}:
        finder = Finder(folder / "rgb")
        return [finder.image(pose.stem) for pose in poses]
    if len(images) != len(poses):
        raise UserError(f"{folder} has {len(images)} images and {len(poses)} poses. Each image needs its pose.")
    return images


def _read_text(path: Path) -> str:
    require_file_size(path, LARGEST_FILE)
    return path.read_text("utf-8-sig")

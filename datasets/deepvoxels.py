"""The DeepVoxels format: {train,validation,test}/SCENE/{rgb,pose}, with intrinsics.txt in the training folder."""

from pathlib import Path

import numpy as np

from .cameras import Camera
from .dataset import Dataset, View
from .errors import UserError
from .transforms import SizeLookup, rigid_pose

INTRINSICS = "intrinsics.txt"
OPENCV_TO_OPENGL = np.diag([1.0, -1.0, -1.0, 1.0])


def read_deepvoxels(folder: Path, size_of: SizeLookup) -> Dataset:
    """`folder` is one scene's training folder. If it lies in `train`, the other splits are found beside that."""
    focal_per_height, inverted = _read_intrinsics(folder / INTRINSICS)
    folders = {"train": folder}
    if (place := folder.resolve()).parent.name == "train":
        folders |= {"val": place.parents[1] / "validation" / place.name, "test": place.parents[1] / "test" / place.name}
    found = {split: _read_views(path, focal_per_height, inverted, size_of) for split, path in folders.items()}
    splits = {split: views for split, views in found.items() if views}
    if "train" not in splits:
        raise UserError(f"{folder} has {INTRINSICS}, but no rgb/*.png and pose/*.txt. Add the views.")
    radius = float(np.mean([np.linalg.norm(view.camera.position) for views in splits.values() for view in views]))
    return Dataset(splits, family="deepvoxels", bounds=(max(radius - 1, 0.0), radius + 1))


def _read_intrinsics(path: Path) -> tuple[float, bool]:
    """The first line has the focal length. The last has the size, unless a world-to-camera flag follows it."""
    try:
        rows = [
            [float(word) for word in line.split()] for line in path.read_text("utf-8-sig").splitlines() if line.strip()
        ]
        flag = rows.pop()[0] if len(rows[-1]) == 1 else 0
        height, _ = rows[-1]
        if not 0 < rows[0][0] / height < np.inf:
            raise ValueError("the focal length and height must be positive")
        return rows[0][0] / height, bool(flag)
    except (IndexError, ValueError, ZeroDivisionError) as error:
        raise UserError(
            f"{path} must begin with the focal length and end with the height and width: {error}."
        ) from error


def _read_views(folder: Path, focal_per_height: float, inverted: bool, size_of: SizeLookup) -> list[View]:
    images, poses = sorted(folder.glob("rgb/[!.]*.png")), sorted(folder.glob("pose/[!.]*.txt"))
    if len(images) != len(poses):
        raise UserError(f"{folder} has {len(images)} images and {len(poses)} poses. Each image needs its pose.")
    views = []
    for image, path in zip(images, poses, strict=True):
        try:
            pose = rigid_pose(np.array(path.read_text("utf-8-sig").split(), np.float64).reshape(4, 4))
        except ValueError as error:
            raise UserError(f"{path} is not a pose of 16 numbers: {error}. Repair or remove the view.") from error
        width, height = size_of(image)
        focal, pose = focal_per_height * height, (np.linalg.inv(pose) if inverted else pose) @ OPENCV_TO_OPENGL
        views.append(View(Camera(pose, width, height, focal, focal, width / 2, height / 2), image))
    return views

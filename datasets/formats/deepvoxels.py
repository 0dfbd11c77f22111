"""Read the DeepVoxels format: {train,validation,test}/SCENE/{rgb,pose}, with intrinsics.txt in the training folder."""

from pathlib import Path

import numpy as np

from ..cameras import OPENCV_TO_OPENGL, Camera
from ..dataset import Dataset, View
from ..errors import UserError
from ..limits import MAX_DATASET_VIEWS, require_count, require_file_size
from ..read_log import ReadLog
from ..validation import MAX_MAGNITUDE, parse_rigid_pose
from .file_search import FileFinder, list_images
from .masks import without_masks
from .transforms_file import SizeLookup

INTRINSICS_FILE = "intrinsics.txt"
MAX_TEXT_FILE_BYTES = 2**20


def find_scenes(folder: Path) -> list[Path]:
    """Return the training folder of each DeepVoxels scene in `folder`."""
    candidates = (folder, *sorted(folder.glob("train/*/")))
    return [scene for scene in candidates if (scene / "pose").is_dir() and FileFinder(scene).find(INTRINSICS_FILE)]


def read_deepvoxels(folder: Path, size_of: SizeLookup) -> Dataset:
    """Read a scene from its training folder. If that is train/SCENE, also read validation/SCENE and test/SCENE."""
    focal_per_height, world_to_camera = _read_intrinsics(FileFinder(folder).find_or_expected(INTRINSICS_FILE))
    folders = {"train": folder}
    if (scene := folder.resolve()).parent.name == "train":
        folders |= {"val": scene.parents[1] / "validation" / scene.name, "test": scene.parents[1] / "test" / scene.name}
    log = ReadLog()
    found = {
        split: _read_views(path, focal_per_height, world_to_camera, size_of, log) for split, path in folders.items()
    }
    splits = {split: views for split, views in found.items() if views}
    if "train" not in splits:
        raise UserError(f"{folder} has {INTRINSICS_FILE}, but no rgb/*.png and pose/*.txt.", "Add the views.")
    # As in the NeRF paper's code, near and far lie one unit either side of the cameras' mean distance.
    radius = float(np.mean([np.linalg.norm(view.camera.position) for views in splits.values() for view in views]))
    bounds = max(radius - 1, 0.0), radius + 1
    return log.added_to(Dataset(splits, family="deepvoxels", bounds=bounds, format="deepvoxels"))


def _read_intrinsics(path: Path) -> tuple[float, bool]:
    """Return the focal length divided by the image height, and whether the poses are world-to-camera.

    The file's first line starts with the focal length. Its last line holds the height and width, unless a line with a
    world-to-camera flag follows that.
    """
    try:
        rows = [[float(word) for word in line.split()] for line in _read_text(path).splitlines() if line.strip()]
        if len(rows) < 2:
            raise ValueError("it has too few lines")
        flag = rows.pop()[0] if len(rows[-1]) == 1 else 0
        height, _ = rows[-1]
        if not 1 / MAX_MAGNITUDE < rows[0][0] / height < MAX_MAGNITUDE:
            raise ValueError("the focal length and height must be positive")
        return rows[0][0] / height, bool(flag)
    except (ValueError, ZeroDivisionError) as error:
        raise UserError(
            f"{path} must begin with the focal length and end with the height and width: {error}."
        ) from error


def _read_views(
    folder: Path, focal_per_height: float, world_to_camera: bool, size_of: SizeLookup, log: ReadLog
) -> list[View]:
    poses = sorted(folder.glob("pose/[!.]*.[tT][xX][tT]"))
    require_count(folder / "pose", len(poses), "poses", MAX_DATASET_VIEWS)
    images = _pair_images(poses, folder)

    def read_view(index: int) -> View:
        path, image = poses[index], images[index]
        width, height = size_of(image)
        focal = focal_per_height * height
        try:
            if len(numbers := _read_text(path).split()) != 16:
                raise ValueError(f"it has {len(numbers)}")
            pose = parse_rigid_pose(np.reshape(numbers, (4, 4)), log.notes)
        except ValueError as error:
            raise UserError(f"{path} is not a pose of 16 numbers: {error}.", "Repair or remove the view.") from error
        pose = (np.linalg.inv(pose) if world_to_camera else pose) @ OPENCV_TO_OPENGL
        return View(Camera(pose, width, height, focal, focal, width / 2, height / 2), image)

    return log.usable(images, read_view)


def _pair_images(poses: list[Path], folder: Path) -> list[Path]:
    """Return the image of each pose file.

    Images are paired by name where possible, so that a missing image does not shift the others. Otherwise they are
    paired by order, as in the NeRF paper's code.
    """
    images = without_masks(list_images(folder / "rgb"))
    if {image.stem for image in images} <= {pose.stem for pose in poses}:
        finder = FileFinder(folder / "rgb")
        return [finder.image_path(pose.stem) for pose in poses]
    if len(images) != len(poses):
        raise UserError(f"{folder} has {len(images)} images and {len(poses)} poses.", "Each image needs its pose.")
    return images


def _read_text(path: Path) -> str:
    require_file_size(path, MAX_TEXT_FILE_BYTES)
    return path.read_text("utf-8-sig")

"""The LLFF format of forward-facing photos: poses_bounds.npy beside `images`, or beside reductions like `images_4`."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from .cameras import Array, Camera, look_at, similarity_from
from .dataset import SPIRAL, Dataset, View
from .errors import UserError
from .transforms import IMAGE_SUFFIXES, SizeLookup

POSES = "poses_bounds.npy"
RELEASED_REDUCTION = 4
HOLD_OUT_EVERY = 8
NEAREST_DEPTH = 1 / 0.75  # a little beyond the near plane of normalised device coordinates, which is at 1
SPIRAL_VIEWS = 120


def read_llff(folder: Path, size_of: SizeLookup) -> Dataset:
    """In the released code's frame: scaled by the nearest bound, with the mean camera at the origin."""
    table = _read_table(folder / POSES)
    images_folder = _images_folder(folder)
    images = sorted(path for path in images_folder.iterdir() if _is_photo(path))
    if len(images) != len(table):
        raise UserError(
            f"{images_folder} has {len(images)} images, but {POSES} has {len(table)} poses. They must match."
        )
    columns, bounds = table[:, :15].reshape(-1, 3, 5), table[:, 15:]
    poses = np.tile(np.eye(4), (len(table), 1, 1))
    poses[:, :3] = columns[:, :, [1, 0, 2, 3]] * [1, -1, 1, 1]  # stored as down, right, back
    scale = NEAREST_DEPTH / bounds.min()
    to_dataset = similarity_from(scale, np.zeros(3)) @ np.linalg.inv(_mean_pose(poses))

    views = []
    for pose, (_, full_width, full_focal), image in zip(poses, columns[:, :, 4], images, strict=True):
        width, height = size_of(image)
        reduction = full_width / width
        focal = float(full_focal / (round(reduction) if abs(reduction - round(reduction)) < 0.02 else reduction))
        views.append(
            View(Camera(pose, width, height, focal, focal, width / 2, height / 2).transformed(to_dataset), image)
        )
    held_out = views[::HOLD_OUT_EVERY]
    training = [view for number, view in enumerate(views) if number % HOLD_OUT_EVERY]
    near, far = float(0.9 * bounds.min() * scale), float(bounds.max() * scale)
    spiral = [View(camera, folder / SPIRAL) for camera in _spiral([view.camera for view in views], near, far)]
    splits = {"train": training, "val": held_out, "test": held_out, SPIRAL: spiral}
    return Dataset(splits, np.linalg.inv(to_dataset), "llff", (near, far), max(1, round(reduction)))


def _read_table(path: Path) -> Array:
    try:
        table = np.load(path).astype(np.float64)
    except (EOFError, OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read ({error}). Make it again with LLFF's imgs2poses.") from error
    if (
        table.ndim != 2
        or table.shape[1] != 17
        or len(table) < 2
        or not np.isfinite(table).all()
        or table[:, 15:].min() <= 0
    ):
        raise UserError(f"{path} needs 17 finite numbers for each of two or more photos, ending in positive bounds.")
    return table


def _images_folder(folder: Path) -> Path:
    """The paper's quarter size if it is there, else the largest."""
    names = (re.fullmatch(r"images(?:_(\d+))?", path.name) for path in folder.iterdir() if path.is_dir())
    by_reduction = {int(name[1] or 1): folder / name[0] for name in names if name}
    if not by_reduction:
        raise UserError(f"{folder} has {POSES}, but no folder named images or like images_4. Add the photos.")
    return by_reduction.get(RELEASED_REDUCTION, by_reduction[min(by_reduction)])


def _is_photo(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def _mean_pose(poses: Array) -> Array:
    position = poses[:, :3, 3].mean(0)
    return look_at(position, position - poses[:, :3, 2].sum(0), poses[:, :3, 1].sum(0))


def _spiral(cameras: list[Camera], near: float, far: float) -> list[Camera]:
    """Two turns about the mean camera, which is at the origin, looking at a depth three quarters out in disparity."""
    target = np.array([0, 0, -1 / (0.25 / near + 0.75 / (5 * far))])
    up = np.sum([camera.camera_to_world[:3, 1] for camera in cameras], 0)
    radii = np.percentile(np.abs([camera.position for camera in cameras]), 90, axis=0)
    angles = np.linspace(0, 4 * np.pi, SPIRAL_VIEWS, endpoint=False)
    positions = np.stack([np.cos(angles), -np.sin(angles), -np.sin(angles / 2)], 1) * radii
    return [replace(cameras[0], camera_to_world=look_at(position, target, up)) for position in positions]

"""The LLFF format of forward-facing photos: poses_bounds.npy beside `images`, or beside reductions like `images_4`."""

from dataclasses import replace
from pathlib import Path
from tokenize import TokenError

import numpy as np

from .arrangement import LLFF_CONE, faces_forward
from .cameras import Array, Camera, look_at, mean_pose, similarity_from
from .dataset import SPIRAL, Dataset, View
from .errors import UserError
from .finding import Finder, image_folders, photos_in
from .limits import MOST_VIEWS, require_count
from .transforms import SizeLookup
from .validation import LARGEST_NUMBER, checked, rigid_pose

POSES = "poses_bounds.npy"
RELEASED_REDUCTION = 4
NEAREST_DEPTH = 1 / 0.75  # a little beyond the near plane of normalised device coordinates, which is at 1
SPIRAL_VIEWS = 120


def suits_llff(folder: Path) -> bool:
    """Whether there is a pose for each photo, and all face one way. If not, a COLMAP model beside them is better."""
    table = _read_table(Finder(folder).expected(POSES))
    backs = table[:, :15].reshape(-1, 3, 5)[:, :, 2]
    return faces_forward(-backs, LLFF_CONE) and len(photos_in(_images_folder(folder))) == len(table)


def read_llff(folder: Path, size_of: SizeLookup) -> Dataset:
    """In the released code's frame: scaled by the nearest bound, with the mean camera at the origin."""
    finder = Finder(folder)
    table = _read_table(path := finder.expected(POSES))
    images = photos_in(images_folder := _images_folder(folder))
    if len(images) != len(table):
        raise UserError(
            f"{images_folder} has {len(images)} images, but {POSES} has {len(table)} poses. They must match, since "
            "only their order pairs them."
        )
    cameras = []
    for columns, image in zip(table[:, :15].reshape(-1, 3, 5), images, strict=True):
        try:
            cameras.append(_camera(columns, size_of(image)))
        except ValueError as error:
            raise UserError(f"{path}: the camera of {image.name} is not usable: {error}. Make it again.") from error
    bounds = table[:, 15:]
    scale = NEAREST_DEPTH / bounds.min()
    to_dataset = similarity_from(scale, np.zeros(3)) @ np.linalg.inv(mean_pose(cameras))
    cameras = [camera.transformed(to_dataset) for camera in cameras]
    views = [View(camera, image, finder.mask_of(image.name)) for camera, image in zip(cameras, images, strict=True)]
    near, far = float(0.9 * bounds.min() * scale), float(bounds.max() * scale)
    splits = {"train": views, SPIRAL: [View(camera, folder / SPIRAL) for camera in _spiral(cameras, near, far)]}
    reduction = max(1, round(table[0, 9] / cameras[0].width))
    return Dataset(splits, np.linalg.inv(to_dataset), "llff", (near, far), reduction, format="llff")


def _read_table(path: Path) -> Array:
    try:
        stored = np.lib.format.open_memmap(path, "r")  # which holds the stated shape against the file's size
        require_count(path, stored.size // 17, "poses", MOST_VIEWS)
        table = np.array(stored, np.float64)
    except (ArithmeticError, EOFError, OSError, SyntaxError, TokenError, TypeError, ValueError) as error:
        raise UserError(f"{path} cannot be read ({error}). Make it again with LLFF's imgs2poses.") from error
    if (
        table.ndim != 2
        or table.shape[1] != 17
        or len(table) < 2
        or not (np.abs(table) < LARGEST_NUMBER).all()
        or table[:, 15:].min() < 1 / LARGEST_NUMBER
    ):
        raise UserError(f"{path} needs 17 finite numbers for each of two or more photos, ending in positive bounds.")
    return table


def _camera(columns: Array, size: tuple[int, int]) -> Camera:
    """From a row's 3×5 matrix and the stored size of its photo. Raises ValueError."""
    pose = rigid_pose(columns[:, [1, 0, 2, 3]] * [1, -1, 1, 1])  # stored as down, right, back
    height, width, focal = map(float, columns[:, 4])
    full = checked(Camera(pose, round(width), round(height), focal, focal, width / 2, height / 2))
    reduction = max(width, height) / max(size)
    # A photo that lies on its side is turned when it is read, or refused if its EXIF does not say how.
    fitting = [each for each in (size, size[::-1]) if full.scales_to(each, 1 / reduction)]
    if not fitting:
        raise ValueError(f"it is {full.width}×{full.height}, but the photo is {size[0]}×{size[1]}")
    focal /= round(reduction) if abs(reduction - round(reduction)) < 0.02 * min(reduction, 1) else reduction
    across, down = fitting[0]
    return Camera(pose, across, down, focal, focal, across / 2, down / 2)


def _images_folder(folder: Path) -> Path:
    """The paper's quarter size if it is there, else the largest."""
    by_reduction = image_folders(folder)
    if not by_reduction:
        raise UserError(f"{folder} has {POSES}, but no folder named images or like images_4. Add the photos.")
    return by_reduction.get(RELEASED_REDUCTION, by_reduction[min(by_reduction)])


def _spiral(cameras: list[Camera], near: float, far: float) -> list[Camera]:
    """Two turns about the mean camera, which is at the origin, looking at a depth three quarters out in disparity."""
    target = np.array([0, 0, -1 / (0.25 / near + 0.75 / (5 * far))])
    up = np.sum([camera.camera_to_world[:3, 1] for camera in cameras], 0)
    radii = np.percentile(np.abs([camera.position for camera in cameras]), 90, axis=0)
    angles = np.linspace(0, 4 * np.pi, SPIRAL_VIEWS, endpoint=False)
    positions = np.stack([np.cos(angles), -np.sin(angles), -np.sin(angles / 2)], 1) * radii
    return [replace(cameras[0], camera_to_world=look_at(position, target, up)) for position in positions]

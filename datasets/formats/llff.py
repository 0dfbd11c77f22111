"""Read the LLFF format of forward-facing photos: poses_bounds.npy beside `images` or a copy such as `images_4`."""

from dataclasses import replace
from pathlib import Path
from tokenize import TokenError

import numpy as np

from ..camera_layout import LLFF_CONE, faces_forward
from ..cameras import Array, Camera, look_at, mean_pose, similarity_from
from ..dataset import SPIRAL, Dataset, View
from ..errors import UserError
from ..limits import MAX_DATASET_VIEWS, require_count
from ..read_log import ReadLog
from ..validation import MAX_MAGNITUDE, parse_rigid_pose, validate_camera
from .file_search import FileFinder, image_folders, list_images
from .masks import without_masks
from .transforms_file import SizeLookup

POSES_FILE = "poses_bounds.npy"
PAPER_LLFF_FACTOR = 4  # The NeRF paper trains on photos that are downscaled by this factor.
# The scene is scaled to put its nearest bound at this depth, a little beyond the near plane of normalised device
# coordinates, which is at 1.
NDC_NEAREST_DEPTH = 1 / 0.75
SPIRAL_VIEWS = 120


def is_usable_as_llff(folder: Path) -> bool:
    """Return whether there is one pose for each photo and all the cameras face forward.

    If not, a COLMAP model in the same folder is the better source.
    """
    table = _read_table(FileFinder(folder).find_or_expected(POSES_FILE))
    backs = table[:, :15].reshape(-1, 3, 5)[:, :, 2]
    backs = backs[(np.abs(backs) < MAX_MAGNITUDE).all(1) & backs.any(1)]
    photos = without_masks(list_images(_choose_images_folder(folder))) if image_folders(folder) else []
    return len(photos) == len(table) and len(backs) > 0 and faces_forward(-backs, LLFF_CONE)


def read_llff(folder: Path, size_of: SizeLookup) -> Dataset:
    """Read the poses as the NeRF paper's code does: scaled by the nearest bound, with the mean pose at the origin."""
    table = _read_table(path := FileFinder(folder).find_or_expected(POSES_FILE))
    images = without_masks(list_images(images_folder := _choose_images_folder(folder)))
    if len(images) != len(table):
        raise UserError(
            f"{images_folder} has {len(images)} images, but {POSES_FILE} has {len(table)} poses.",
            "They must match, since only their order pairs them.",
        )
    log = ReadLog()
    if (largest := next(iter(_photo_folders(folder).values()))) != images_folder:
        log.notes.append(
            f"The photos come from {images_folder.name}, which is the NeRF paper's size, although {largest.name} has "
            f"larger ones. To use those, move {images_folder} out of the dataset."
        )

    def read_row(index: int) -> tuple[Camera, int]:
        try:
            return _parse_camera(table[index], size_of(images[index]), log.notes), index
        except ValueError as error:
            cause = f"{path}: the camera of {images[index].name} is not usable: {error}."
            raise UserError(cause, "Make it again.") from error

    usable = log.usable(images, read_row)
    cameras, rows = [camera for camera, _ in usable], [row for _, row in usable]
    bounds = table[rows, 15:]
    scale = NDC_NEAREST_DEPTH / bounds.min()
    scene_to_dataset = similarity_from(scale, np.zeros(3)) @ np.linalg.inv(mean_pose(cameras))
    cameras = [camera.transformed(scene_to_dataset) for camera in cameras]
    views = [View(camera, images[row]) for camera, row in zip(cameras, rows, strict=True)]
    near, far = float(0.9 * bounds.min() * scale), float(bounds.max() * scale)
    splits = {"train": views, SPIRAL: [View(camera, folder / SPIRAL) for camera in _spiral_path(cameras, near, far)]}
    reduction = max(1, round(min(table[row, 9] / camera.width for camera, row in usable)))
    return log.added_to(Dataset(splits, np.linalg.inv(scene_to_dataset), "llff", (near, far), reduction, format="llff"))


def _read_table(path: Path) -> Array:
    """Read poses_bounds.npy [photos, 17]. Each row is a flattened 3×5 camera matrix, then the near and far bounds."""
    try:
        stored = np.lib.format.open_memmap(path, "r")  # Mapping checks the header's shape against the file's size.
        require_count(path, stored.size // 17, "poses", MAX_DATASET_VIEWS)
        table = np.array(stored, np.float64)
    except (ArithmeticError, EOFError, OSError, SyntaxError, TokenError, TypeError, ValueError) as error:
        raise UserError(f"{path} cannot be read ({error}).", "Make it again with LLFF's imgs2poses.") from error
    if table.ndim != 2 or table.shape[1] != 17 or len(table) < 2:
        raise UserError(
            f"{path} needs 17 numbers for each of two or more photos.", "Make it again with LLFF's imgs2poses."
        )
    return table


def _parse_camera(row: Array, size: tuple[int, int], notes: list[str]) -> Camera:
    """Make a camera from a row of the table and the stored size of its photo. Raise ValueError if either does not fit.

    The row starts with a 3×5 matrix: the pose, and then a column of the full-size height, width and focal length.
    """
    if not (np.abs(row) < MAX_MAGNITUDE).all() or row[15:].min() < 1 / MAX_MAGNITUDE:
        raise ValueError("its numbers must be finite, and its bounds positive")
    columns = row[:15].reshape(3, 5)
    pose = parse_rigid_pose(columns[:, [1, 0, 2, 3]] * [1, -1, 1, 1], notes)  # LLFF's axes are down, right, back.
    height, width, focal = map(float, columns[:, 4])
    full_size = validate_camera(Camera(pose, round(width), round(height), focal, focal, width / 2, height / 2))
    factor = max(width, height) / max(size)
    # A photo stored sideways is accepted here. Loading rotates it later, or refuses it if it has no EXIF orientation.
    matching_sizes = [each for each in (size, size[::-1]) if full_size.scales_to(each, 1 / factor)]
    if not matching_sizes:
        raise ValueError(f"it is {full_size.width}×{full_size.height}, but the photo is {size[0]}×{size[1]}")
    # A nearly whole factor is taken as whole, because the difference comes from rounding the image's size.
    focal /= round(factor) if abs(factor - round(factor)) < 0.02 * min(factor, 1) else factor
    image_width, image_height = matching_sizes[0]
    return Camera(pose, image_width, image_height, focal, focal, image_width / 2, image_height / 2)


def _photo_folders(folder: Path) -> dict[int, Path]:
    """Return the folders of photos by their downscale factor. Empty ones count only if there are no others."""
    by_factor = dict(sorted(image_folders(folder).items()))
    return {factor: each for factor, each in by_factor.items() if list_images(each)} or by_factor


def _choose_images_folder(folder: Path) -> Path:
    """Return `images_4`, the size that the NeRF paper uses, or else the folder with the largest images."""
    by_factor = _photo_folders(folder)
    if not by_factor:
        raise UserError(f"{folder} has {POSES_FILE}, but no folder named images or like images_4.", "Add the photos.")
    return by_factor.get(PAPER_LLFF_FACTOR, by_factor[min(by_factor)])


def _spiral_path(cameras: list[Camera], near: float, far: float) -> list[Camera]:
    """Return the paper's spiral path: two turns about the mean camera, which is at the origin.

    Every camera looks at one point, which lies three quarters of the way from `near` to 5 × `far` in disparity.
    """
    target = np.array([0, 0, -1 / (0.25 / near + 0.75 / (5 * far))])
    up = np.sum([camera.camera_to_world[:3, 1] for camera in cameras], 0)
    radii = np.percentile(np.abs([camera.position for camera in cameras]), 90, axis=0)
    angles = np.linspace(0, 4 * np.pi, SPIRAL_VIEWS, endpoint=False)
    positions = np.stack([np.cos(angles), -np.sin(angles), -np.sin(angles / 2)], 1) * radii
    largest = max(cameras, key=lambda camera: camera.width)
    return [replace(largest, camera_to_world=look_at(position, target, up)) for position in positions]

"""Read and write a COLMAP project: a sparse model, binary or text, beside the folder of its photos."""

from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np

from ...cameras import Array
from ...dataset import SPLITS, Dataset, View
from ...errors import UserError
from ...files import read_json, write_json
from ...limits import MAX_DATA_FILE_BYTES, require_file_size
from ...read_log import ReadLog
from ...validation import parse_similarity
from ..file_search import FileFinder, ImageIndex, image_folders, list_images
from . import binary, text
from .records import ColmapImage, camera_from_colmap, camera_to_colmap, pose_from_colmap, pose_to_colmap

MODEL_FOLDER_PATTERNS = ("sparse/*", "sparse", "colmap/sparse/*", "colmap/sparse")
DENSE_FOLDER_PATTERNS = ("dense/*/", "dense/")
PARSERS: dict[str, ModuleType] = {".bin": binary, ".txt": text}  # in COLMAP's order of precedence
# This file in the model's folder holds the splits and `dataset_to_scene`, which COLMAP has no place for.
EXTRAS_FILE = "nerfsmith.json"


def find_models(folder: Path) -> list[Path]:
    """Return the cameras file of each model in the first of the usual locations that has any models."""
    for models in (*(sorted(folder.glob(pattern)) for pattern in MODEL_FOLDER_PATTERNS), [folder]):
        if found := [path for model in models if (path := FileFinder(model).find(*(f"cameras{s}" for s in PARSERS)))]:
            return found
    return []


def project_folder(folder: Path) -> Path:
    """Return the folder that holds `images`, even if `folder` is the model's own, such as sparse/0."""
    if not any(path.parent == folder for path in find_models(folder)):
        return folder
    return next((each for each in (folder, *folder.resolve().parents[:2]) if image_folders(each)), folder)


def find_dense_workspace(folder: Path) -> Path | None:
    """Return the workspace with the most undistorted photos, if `folder` lacks a model or photos of its own.

    Those photos fit only the workspace's own model, and not the one that they were undistorted from.
    """

    def photo_count(project: Path) -> int:
        lists = [files for each in image_folders(project).values() for files in ImageIndex(each).files.values()]
        return sum(map(len, [*lists, list_images(project)]))

    dense = [each for pattern in DENSE_FOLDER_PATTERNS for each in sorted(folder.glob(pattern)) if find_models(each)]
    if not dense or (find_models(folder) and photo_count(folder)):
        return None
    return max(filter(photo_count, dense), key=photo_count, default=None)


def read_colmap(folder: Path) -> Dataset:
    """Read the model that has the most images. Poses stay in its coordinates, and views are sorted by name."""
    models = {path: _parser_for(path).read_images(_require_model_file(path, "images")) for path in find_models(folder)}
    cameras_file = max(models, key=lambda path: len(models[path]))
    images, model = sorted(models[cameras_file]), cameras_file.parent
    if not images:
        raise UserError(
            f"{_require_model_file(cameras_file, 'images')} lists no images.", "Reconstruct the scene again in COLMAP."
        )
    log = ReadLog()
    views = _read_views(cameras_file, images, project_folder(folder), log)
    points = None
    if points_file := FileFinder(model).find(f"points3D{cameras_file.suffix}"):
        require_file_size(points_file, MAX_DATA_FILE_BYTES)
        points = _parser_for(cameras_file).read_points3d(points_file)

    if len(models) > 1:
        log.notes.append(f"Of {len(models)} models, {model} is used, which has most photos.")
    splits, dataset_to_scene = _read_extras(model / EXTRAS_FILE, views)
    return log.added_to(Dataset(splits, dataset_to_scene, format="colmap", points=points))


def write_colmap(folder: Path, dataset: Dataset) -> list[Path]:
    """Write a binary model in sparse/0, and return the paths of its files.

    Image names are relative to `folder`/images if every image is there, and otherwise relative to `folder`.
    """
    views, model = dataset.views, folder / "sparse" / "0"
    root = folder / "images" if all(view.image.is_relative_to(folder / "images") for view in views) else folder
    names = {view: view.image.relative_to(root).as_posix() for view in views}
    cameras = dict.fromkeys(camera_to_colmap(view.camera) for view in views)
    camera_ids = {camera: camera_id for camera_id, camera in enumerate(cameras, 1)}
    images = [
        ColmapImage(names[view], camera_ids[camera_to_colmap(view.camera)], pose_to_colmap(view.camera))
        for view in views
    ]
    splits = {split: [names[view] for view in dataset.splits[split]] for split in SPLITS if split in dataset.splits}
    write_json(model / EXTRAS_FILE, {"dataset_to_scene": dataset.dataset_to_scene.tolist(), "splits": splits})
    return [
        model / EXTRAS_FILE,
        binary.write_points3d(model / "points3D.bin", dataset.points),
        binary.write_images(model / "images.bin", images),
        binary.write_cameras(model / "cameras.bin", dict(enumerate(cameras, 1))),
    ]


def _parser_for(path: Path) -> ModuleType:
    return PARSERS[path.suffix.lower()]


def _require_model_file(cameras_file: Path, stem: str) -> Path:
    """Return the model's file named `stem`, in the encoding of `cameras_file`. It must exist and not be too large."""
    path = FileFinder(cameras_file.parent).find_or_expected(stem + cameras_file.suffix)
    if not path.is_file():
        raise UserError(f"{path} is missing.", "Restore it, or export the model again from COLMAP.")
    require_file_size(path, MAX_DATA_FILE_BYTES)
    return path


def _read_views(cameras_file: Path, images: list[ColmapImage], project: Path, log: ReadLog) -> dict[str, View]:
    """Return the view of each COLMAP image, keyed by the image's name."""
    cameras = _parser_for(cameras_file).read_cameras(_require_model_file(cameras_file, "cameras"))
    # The photos come from the first folder that has any of them: `images`, then its downscaled copies, then `project`.
    finders = [FileFinder(folder) for _, folder in sorted(image_folders(project).items())] + [FileFinder(project)]
    photo_finder = next((finder for finder in finders if any(finder.find(image.name) for image in images)), finders[0])
    images_file = _require_model_file(cameras_file, "images")
    photos = [photo_finder.image_path(image.name) for image in images]

    def read_view(index: int) -> tuple[str, View]:
        image = images[index]
        if image.camera_id not in cameras:
            raise UserError(
                f"{cameras_file} has no camera {image.camera_id}, which {image.name} uses.",
                "Export the model again from COLMAP.",
            )
        location = f"{cameras_file}: camera {image.camera_id}"
        try:
            camera = camera_from_colmap(cameras[image.camera_id])
            location = f"{images_file}: {image.name}"
            camera = replace(camera, camera_to_world=pose_from_colmap(image.pose))
        except ValueError as error:
            raise UserError(f"{location} is not usable: {error}.", "Export the model again from COLMAP.") from error
        return image.name, View(camera, photos[index])

    return dict(log.usable(photos, read_view))


def _read_extras(path: Path, views: dict[str, View]) -> tuple[dict[str, list[View]], Array]:
    """Return the splits and `dataset_to_scene`. Without the extras file, every view is a training view."""
    if not path.is_file():
        return {"train": list(views.values())}, np.eye(4)
    try:
        extras = read_json(path)
        names = {split: extras["splits"].get(split, []) for split in SPLITS}
        # COLMAP may have added or removed images since this file was written. Added images join the training split.
        names["train"] = [*names["train"], *sorted(views.keys() - {name for each in names.values() for name in each})]
        splits = {split: [views[name] for name in each if name in views] for split, each in names.items()}
        return {split: each for split, each in splits.items() if each}, parse_similarity(extras["dataset_to_scene"])
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not usable: {error}.", "Remove it, or convert the dataset again.") from error

"""A COLMAP project: a sparse model, binary or text, beside the folder of its photos."""

from dataclasses import replace
from pathlib import Path
from types import ModuleType

import numpy as np

from . import colmap_binary, colmap_text
from .cameras import Array
from .colmap_records import ColmapImage, camera_of, camera_to_world_of, lens_of, pose_of
from .dataset import SPLITS, Dataset, View, listed
from .errors import UserError
from .files import read_json, write_json
from .finding import Finder, image_folders, photos_in
from .limits import LARGEST_DATA_FILE, require_file_size
from .validation import similarity

MODEL_PLACES = ("sparse/*", "sparse", "colmap/sparse/*", "colmap/sparse")
ENCODINGS: dict[str, ModuleType] = {".bin": colmap_binary, ".txt": colmap_text}  # in COLMAP's order of precedence
EXTRAS = "nerfsmith.json"  # in the model's folder: the splits and the way back to the scene, which COLMAP cannot hold


def find_models(folder: Path) -> list[Path]:
    """The cameras file of each model, at the first of the usual places that has any."""
    for models in (*(sorted(folder.glob(place)) for place in MODEL_PLACES), [folder]):
        if found := [path for model in models if (path := Finder(model).file(*(f"cameras{s}" for s in ENCODINGS)))]:
            return found
    return []


def read_colmap(folder: Path) -> Dataset:
    """The model with most photos, in its own coordinates, with the views in the order of their names."""
    models = {path: _encoding(path).read_images(_beside(path, "images")) for path in find_models(folder)}
    cameras_file = max(models, key=lambda path: len(models[path]))
    shots, model = sorted(models[cameras_file]), cameras_file.parent
    if not shots:
        raise UserError(f"{_beside(cameras_file, 'images')} lists no images. Reconstruct the scene again in COLMAP.")
    project = _project_of(model) if model == folder else folder
    views = _views(cameras_file, shots, project)
    points = None
    if points_file := Finder(model).file(f"points3D{cameras_file.suffix}"):
        require_file_size(points_file, LARGEST_DATA_FILE)
        points = _encoding(cameras_file).read_points(points_file)

    notes = [f"Of {len(models)} models, {model} is used, which has most photos."] if len(models) > 1 else []
    used = {view.image for view in views.values()}
    photos = [photo for place in sorted({image.parent for image in used}) for photo in photos_in(place)]
    if skipped := [photo.name for photo in photos if photo not in used]:
        notes.append(f"COLMAP did not register {len(skipped)} of the {len(photos)} photos: {listed(skipped)}.")
    splits, dataset_to_scene = _read_extras(model / EXTRAS, views)
    return Dataset(splits, dataset_to_scene, format="colmap", points=points, notes=tuple(notes))


def write_colmap(folder: Path, dataset: Dataset) -> list[Path]:
    """A binary model in sparse/0. Names lead from `images` if every image is there, else from `folder`."""
    views, model = dataset.views, folder / "sparse" / "0"
    root = folder / "images" if all(view.image.is_relative_to(folder / "images") for view in views) else folder
    names = {view: view.image.relative_to(root).as_posix() for view in views}
    numbers = {lens: number for number, lens in enumerate(dict.fromkeys(lens_of(view.camera) for view in views), 1)}
    shots = [ColmapImage(names[view], numbers[lens_of(view.camera)], pose_of(view.camera)) for view in views]
    splits = {split: [names[view] for view in dataset.splits[split]] for split in SPLITS if split in dataset.splits}
    write_json(model / EXTRAS, {"dataset_to_scene": dataset.dataset_to_scene.tolist(), "splits": splits})
    return [
        model / EXTRAS,
        colmap_binary.write_points(model / "points3D.bin", dataset.points),
        colmap_binary.write_images(model / "images.bin", shots),
        colmap_binary.write_cameras(model / "cameras.bin", {number: lens for lens, number in numbers.items()}),
    ]


def _encoding(path: Path) -> ModuleType:
    return ENCODINGS[path.suffix.lower()]


def _beside(cameras_file: Path, part: str) -> Path:
    path = Finder(cameras_file.parent).expected(part + cameras_file.suffix)
    if not path.is_file():
        raise UserError(f"{path} is missing. Restore it, or export the model again from COLMAP.")
    require_file_size(path, LARGEST_DATA_FILE)
    return path


def _project_of(model: Path) -> Path:
    """For a user who gave the model's own folder, such as sparse/0."""
    return next((place for place in (model, *model.resolve().parents[:2]) if image_folders(place)), model)


def _views(cameras_file: Path, shots: list[ColmapImage], project: Path) -> dict[str, View]:
    lenses = _encoding(cameras_file).read_cameras(_beside(cameras_file, "cameras"))
    places = [Finder(place) for _, place in sorted(image_folders(project).items())] + [beside := Finder(project)]
    photos = next((place for place in places if any(place.file(shot.name) for shot in shots)), places[0])
    views, shots_file = {}, _beside(cameras_file, "images")
    for shot in shots:
        if shot.lens not in lenses:
            raise UserError(
                f"{cameras_file} has no camera {shot.lens}, which {shot.name} uses. Export the model again from COLMAP."
            )
        place = f"{cameras_file}: camera {shot.lens}"
        try:
            camera = camera_of(lenses[shot.lens])
            place = f"{shots_file}: {shot.name}"
            camera = replace(camera, camera_to_world=camera_to_world_of(shot.pose))
        except ValueError as error:
            raise UserError(f"{place} is not usable: {error}. Export the model again from COLMAP.") from error
        views[shot.name] = View(camera, photos.expected(shot.name), beside.mask_of(shot.name))
    return views


def _read_extras(path: Path, views: dict[str, View]) -> tuple[dict[str, list[View]], Array]:
    if not path.is_file():
        return {"train": list(views.values())}, np.eye(4)
    try:
        extras = read_json(path)
        names = {split: extras["splits"].get(split, []) for split in SPLITS}
        # The model may have gained or lost photos in COLMAP since.
        names["train"] = [*names["train"], *sorted(views.keys() - {name for each in names.values() for name in each})]
        splits = {split: [views[name] for name in each if name in views] for split, each in names.items()}
        return {split: each for split, each in splits.items() if each}, similarity(extras["dataset_to_scene"])
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not usable: {error}. Remove it, or convert the dataset again.") from error

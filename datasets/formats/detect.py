"""Detect a dataset's format from the files in its folder, and call that format's reader."""

from pathlib import Path

from ..dataset import Dataset
from ..errors import UserError
from . import instant_ngp, nerfstudio
from .colmap.project import find_dense_workspace, find_models, project_folder, read_colmap
from .deepvoxels import find_scenes, read_deepvoxels
from .file_search import FileFinder
from .llff import POSES_FILE, is_usable_as_llff, read_llff
from .nerf_synthetic import find_transforms, read_synthetic
from .transforms_file import SizeLookup, TransformsFile


def read_any_format(folder: Path, size_of: SizeLookup) -> Dataset:
    """Read the views as the dataset's files list them, without dropping or holding out any.

    Converters leave the COLMAP model beside the files that they write, so those files are tried before COLMAP's.
    """
    if not folder.is_dir():
        hint = f"Give its folder, {folder.resolve().parent}." if folder.exists() else "Check the path."
        raise UserError(f"{folder} is not a folder.", hint)
    finder = FileFinder(folder)
    if find_transforms(folder, "train"):
        return read_synthetic(folder, size_of)
    if finder.find(POSES_FILE) and (not find_models(folder) or is_usable_as_llff(folder)):
        return read_llff(folder, size_of)
    if scenes := find_scenes(folder):
        if len(scenes) > 1:
            raise UserError(f"{folder} holds several DeepVoxels scenes.", f"Choose one, such as {scenes[0]}.")
        return read_deepvoxels(scenes[0], size_of)
    if path := finder.find(nerfstudio.TRANSFORMS_FILE):
        if _is_nerfstudio(file := TransformsFile.read(path)):
            return nerfstudio.read_nerfstudio(file, size_of)
        return instant_ngp.read_instant_ngp(folder, size_of)
    if workspace := find_dense_workspace(folder):
        note = f"The undistorted photos in {workspace} are read, with the model and any masks in that folder."
        return read_colmap(workspace).with_notes(note)
    if find_models(folder):
        return read_colmap(folder)
    if instant_ngp.read_transforms_files(folder):
        return instant_ngp.read_instant_ngp(folder, size_of)
    raise UserError(
        f"{folder} has no transforms_train.json, transforms.json, {POSES_FILE}, intrinsics.txt or COLMAP model.",
        f"There is a dataset in {inner}." if (inner := _find_inner_dataset(folder)) else "",
        "Choose a dataset's folder, find the cameras of photos with COLMAP, or `capture` a scene.",
    )


def image_root(folder: Path, dataset: Dataset) -> Path:
    """Return the folder below which to look for the photos and masks of the dataset that was read from `folder`."""
    return find_dense_workspace(folder) or project_folder(folder) if dataset.format == "colmap" else folder


def _find_inner_dataset(folder: Path) -> Path | None:
    names = nerfstudio.TRANSFORMS_FILE, "transforms_train.json", POSES_FILE, "sparse"
    return next(
        (path.parent for depth in ("*", "*/*") for name in names for path in folder.glob(f"{depth}/{name}")), None
    )


def _is_nerfstudio(file: TransformsFile) -> bool:
    """Return whether a transforms.json is nerfstudio's and not instant-ngp's.

    The two formats have the same file name and most keys in common. A file with no identifying key of either counts as
    nerfstudio's.
    """
    first = file.frames[0] if file.frames and isinstance(file.frames[0], dict) else {}
    return bool(
        nerfstudio.IDENTIFYING_KEYS & file.top.keys() or not instant_ngp.IDENTIFYING_KEYS & (file.top | first).keys()
    )

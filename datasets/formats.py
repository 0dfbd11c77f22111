"""Choosing the reader by looking at the folder."""

from pathlib import Path

from . import instant_ngp, nerfstudio
from .colmap import find_models, read_colmap
from .dataset import Dataset
from .deepvoxels import find_scenes, read_deepvoxels
from .errors import UserError
from .finding import Finder
from .llff import POSES, read_llff, suits_llff
from .synthetic import find_transforms, read_synthetic
from .transforms import SizeLookup, TransformsFile


def read_any_format(folder: Path, size_of: SizeLookup) -> Dataset:
    """The views as the files list them. Converters leave the COLMAP model beside their own files, so it comes last."""
    if not folder.is_dir():
        advice = f"Give its folder, {folder.resolve().parent}" if folder.exists() else "Check the path"
        raise UserError(f"{folder} is not a folder. {advice}.")
    finder = Finder(folder)
    if find_transforms(folder, "train"):
        return read_synthetic(folder, size_of)
    if finder.file(POSES) and (not find_models(folder) or suits_llff(folder)):
        return read_llff(folder, size_of)
    if scenes := find_scenes(folder):
        if len(scenes) > 1:
            raise UserError(f"{folder} holds several DeepVoxels scenes. Choose one, such as {scenes[0]}.")
        return read_deepvoxels(scenes[0], size_of)
    if path := finder.file(nerfstudio.TRANSFORMS):
        if _is_nerfstudio(file := TransformsFile.read(path)):
            return nerfstudio.read_nerfstudio(file, size_of)
        return instant_ngp.read_instant_ngp(folder, size_of)
    if find_models(folder):
        return read_colmap(folder)
    if instant_ngp.transforms_files(folder):
        return instant_ngp.read_instant_ngp(folder, size_of)
    raise UserError(
        f"{folder} has no transforms_train.json, transforms.json, {POSES}, intrinsics.txt or COLMAP model. "
        "Choose a dataset's folder, find the cameras of photos with COLMAP, or `capture` a scene."
    )


def _is_nerfstudio(file: TransformsFile) -> bool:
    """The two formats share a file name and most keys. A file with no key of either reads alike in both."""
    first = file.frames[0] if file.frames and isinstance(file.frames[0], dict) else {}
    return bool(nerfstudio.OWN_KEYS & file.top.keys() or not instant_ngp.OWN_KEYS & (file.top | first).keys())

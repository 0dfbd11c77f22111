"""Find photos that were moved, reduced or saved in another format after their cameras were written.

Photos that are left over are named.
"""

import os
import re
from collections import defaultdict
from itertools import takewhile
from operator import eq
from pathlib import Path

from ..dataset import SPLITS, Dataset, summarise_names
from ..errors import UserError
from .file_search import ImageIndex, is_pass_name, normalise_file_name, split_reduction
from .masks import without_masks


def find_moved_images(dataset: Dataset, index: ImageIndex) -> dict[Path, Path]:
    """Map the paths of missing images to the files that replace them. Raise UserError if there are two candidates.

    A file counts as moved only if its whole folder was, because people set single bad photos aside on purpose.
    """
    listed = dict.fromkeys(view.image for view in dataset.views)
    missing = {image for image in listed if not image.is_file()}
    if not missing:
        return {}
    free, groups = _free_files(dataset, index), defaultdict(list)
    for image in listed:
        groups[image.parent].append(image)
    training = {view.image.parent for view in dataset.splits.get("train", [])}
    training_in_place = any(view.image not in missing for view in dataset.splits.get("train", []))

    claims = []
    for written, images in groups.items():
        candidates = [each for each, files in free.items() if _holds_most(files, images)]
        # Test poses often have no images. If nothing else moved, only a folder of the same name can hold them.
        same_name = training_in_place and written not in training
        stayed = written in candidates or not missing.issuperset(images)
        if folder := written if stayed else _choose_folder(written, candidates, index.root, same_name):
            claims.append(((_common_tail(written, folder), written in training), written, folder))

    owners: dict[Path, tuple[Path, tuple[int, bool]]] = {}  # the image that each file replaces, and its claim's rank
    for rank, written, folder in sorted(claims, reverse=True):
        for image in groups[written]:
            if image in missing and (file := _choose_file(image, free[folder].get(_stem(image), []))):
                owner, owner_rank = owners.setdefault(file, (image, rank))
                if owner != image and owner_rank == rank:
                    raise UserError(f"{file} could be {image} or {owner}.", "Put each photo where its camera says.")
    return {image: file for file, (image, _) in owners.items()}


def reduction_between(written: Path, found: Path) -> float:
    """Return how many times smaller the folders' names say that the found image is, as 4 for `images_4`."""
    (old_name, old), (new_name, new) = split_reduction(written.parent.name), split_reduction(found.parent.name)
    return new / old if old_name == new_name else 1


def with_unposed_named(dataset: Dataset, index: ImageIndex) -> Dataset:
    """Add a note that names the photos which lie among the training photos, but have no camera."""
    posed = {_stem(path) for view in dataset.views for path in view.files} | set(map(_stem, dataset.unusable))
    folders = sorted({view.image.parent for view in dataset.splits.get("train", [])})
    photos = [photo for folder in folders for photo in without_masks(index.files.get(folder, []))]
    if not (unposed := [photo.name for photo in photos if _stem(photo) not in posed and not is_pass_name(photo.stem)]):
        return dataset
    cause = "COLMAP did not register" if dataset.format == "colmap" else "No split has a camera for"
    return dataset.with_notes(f"{cause} {len(unposed)} of the {len(photos)} photos: {summarise_names(unposed)}.")


def _stem(path: Path) -> str:
    return normalise_file_name(path.stem)


def _free_files(dataset: Dataset, index: ImageIndex) -> dict[Path, dict[str, list[Path]]]:
    """Return the image files that belong to no view, by folder and then by stem."""
    taken = {os.path.normpath(path) for view in dataset.views for path in view.files}
    free: dict[Path, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for folder, files in index.files.items():
        for file in files:
            if os.path.normpath(file) not in taken:
                free[folder][_stem(file)].append(file)
    return free


def _holds_most(files: dict[str, list[Path]], images: list[Path]) -> bool:
    return 2 * sum(bool(files.get(_stem(image))) for image in images) > len(images)


def _choose_folder(written: Path, candidates: list[Path], root: Path, same_name: bool) -> Path | None:
    """Choose the folder whose path ends most like `written`, and of its reduced copies the largest."""
    ranks = {}
    for folder in candidates:
        parts, tail = folder.relative_to(root).parts, _common_tail(written, folder)
        splits = [
            {word for word in re.findall("[a-z]+", each.name.lower()) if word in SPLITS} for each in (written, folder)
        ]
        other_split = all(splits) and splits[0] != splits[1]
        if not other_split and not any(map(is_pass_name, parts)) and (tail or not same_name):
            ranks[folder] = -tail, split_reduction(folder.name)[1]
    if not ranks:
        return None
    best = min(ranks, key=lambda folder: ranks[folder])
    for other, (tail, _) in ranks.items():
        is_copy = other.parent == best.parent and split_reduction(other.name)[0] == split_reduction(best.name)[0]
        if tail == ranks[best][0] and not is_copy:
            raise UserError(
                f"The photos are not in {written}, and both {best} and {other} have files of their names.",
                "Move the right ones to where the cameras say.",
            )
    return best


def _choose_file(image: Path, files: list[Path]) -> Path | None:
    files = [file for file in files if file.suffix.lower() == image.suffix.lower()] or files
    if len(files) > 1:
        raise UserError(f"{image} is missing, and could be {files[0]} or {files[1]}.", "Remove the wrong one.")
    return files[0] if files else None


def _common_tail(first: Path, second: Path) -> int:
    """Count the folder names with which both paths end. A reduced copy counts as its original."""
    names = ([split_reduction(part)[0] for part in reversed(path.parts)] for path in (first, second))
    return len(list(takewhile(bool, map(eq, *names))))

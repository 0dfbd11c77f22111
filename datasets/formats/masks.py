"""Match the masks in a dataset's folder to its photos by name, and point out those that are not used."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from ..dataset import Dataset, View, summarise_names
from .file_search import IMAGE_SUFFIXES, MASK_FOLDER, ImageIndex, normalise_file_name, split_reduction

# What tools add to a photo's stem, as in a.jpg.png (COLMAP), a.jpg.mask.png (RealityScan) and a_mask.png (Metashape).
MASK_AFFIXES = re.compile(rf"^(dynamic_)?mask[._-]|([._-]mask|{'|'.join(map(re.escape, IMAGE_SUFFIXES))})+$")
CAPTURE_RECORD = "capture.nerfsmith"  # A capture's masks are one of its passes, which training is not meant to use.


def masked_stem(mask: Path) -> str:
    """Return the normalised stem of the photo that a mask's name refers to."""
    return MASK_AFFIXES.sub("", normalise_file_name(mask.name))


def without_masks(images: list[Path]) -> list[Path]:
    """Drop the files that are named as the mask of another one."""
    stems = {normalise_file_name(image.stem) for image in images}
    return [image for image in images if not _is_named_as_mask(image) or masked_stem(image) not in stems]


def with_masks(dataset: Dataset, index: ImageIndex) -> Dataset:
    """Give a mask from the folder to each view that has none, or whose mask is not where its frame says.

    In the blender format, only frames that name a mask get one. Masks beside renders are silhouettes for other tools.
    """
    photos = {view.image for view in dataset.views} | set(dataset.unusable)
    stem_counts = Counter(normalise_file_name(photo.stem) for photo in photos)
    found, by_stem = [], defaultdict(list)
    for folder, files in index.files.items():
        names = [split_reduction(part)[0] for part in folder.relative_to(index.root).parts]
        in_mask_folder = any(map(MASK_FOLDER.fullmatch, names))
        for file in files:
            if file in photos:
                continue
            stem = normalise_file_name(file.stem)
            if in_mask_folder or (_is_named_as_mask(file) and stem not in stem_counts):
                by_stem[stem if stem in stem_counts else masked_stem(file)].append(file)
                found.append(file)
            elif any(name.endswith(("mask", "masks")) for name in names):
                found.append(file)  # A name such as `sky_masks` does not say which colour is to be kept.
    if not found:
        return dataset

    def with_mask(view: View) -> View:
        if view.mask.is_file() if view.mask else dataset.format == "blender":
            return view
        stem = normalise_file_name(view.image.stem)
        mask = _choose_mask(view.image, by_stem[stem], index.root, stem_counts[stem] == 1)
        return replace(view, mask=mask) if mask else view

    masked = {view: with_mask(view) for view in dataset.views}
    added = [new.mask for old, new in masked.items() if new.mask and new is not old]
    notes = (
        [f"Masks are matched to {len(added)} of the {len(masked)} views by name, such as {added[0]}."] if added else []
    )
    used = {view.mask.resolve() for view in masked.values() if view.mask}
    # Reduced copies of the masks in use need no mention, and nor do the masks of views that were left out.
    copies = {_without_reduction(mask) for mask in used}
    left_out = {normalise_file_name(image.stem) for image in dataset.unusable}
    unused = [
        file.relative_to(index.root).as_posix()
        for file in found
        if _without_reduction(file.resolve()) not in copies and masked_stem(file) not in left_out
    ]
    if unused and not (index.root / CAPTURE_RECORD).is_file():
        advice = "Name each in its frame's mask_path" if dataset.format == "blender" else "Name each masks/PHOTO.png"
        notes.append(f"Masks that belong to no view are not used ({len(unused)}): {summarise_names(unused)}. {advice}.")
    return dataset.with_views(masked).with_notes(*notes)


def _is_named_as_mask(file: Path) -> bool:
    return any("mask" in match[0] for match in MASK_AFFIXES.finditer(normalise_file_name(file.name)))


def _without_reduction(path: Path) -> tuple[str, ...]:
    return (*(split_reduction(part)[0] for part in path.parent.parts), path.name)


def _choose_mask(image: Path, candidates: list[Path], root: Path, has_unique_stem: bool) -> Path | None:
    """Choose among the masks with the photo's stem. Photos that share a stem are told apart by their subfolders."""

    def subfolders(path: Path) -> set[str]:
        parts = path.parent.relative_to(root).parts if path.is_relative_to(root) else path.parent.parts
        names = (split_reduction(part)[0] for part in parts)
        return {name for name in names if name != "images" and not MASK_FOLDER.fullmatch(name)}

    def rank(mask: Path) -> tuple[bool, int, bool, bool, Path]:
        has_whole_name = normalise_file_name(mask.stem).startswith(normalise_file_name(image.name))
        reduction = split_reduction(mask.parent.name)[1]
        return subfolders(mask) != own, reduction, not has_whole_name, mask.suffix.lower() != ".png", mask

    own = subfolders(image)
    matching = [mask for mask in candidates if subfolders(mask) == own or (has_unique_stem and subfolders(mask) < own)]
    return min(matching, key=rank, default=None)

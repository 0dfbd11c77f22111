"""Finding a run's own views in a dataset that may have gained, lost or changed views since training began.

Views are paired by their poses in the scene's coordinates, so files may be renamed, reordered or converted.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from pathlib import Path

import numpy as np

from ...datasets.cameras import Camera
from ...datasets.dataset import SPLITS, Dataset, View, summarise_names
from ...datasets.errors import UserError
from ...datasets.splits import with_images
from ..io.checkpoint_files import RESTORE_HINT
from ..io.dataset_loader import read_dataset
from .fingerprints import Fingerprint, checksum_of
from .run import CAMERAS, Run

TOLERANCE = 1e-5  # of a camera's numbers, both relative and absolute
# Poses are sorted by this weighted sum of their entries, so that equal ones are found by bisection.
POSE_WEIGHTS = np.sqrt(np.arange(2, 18)) / 50


@dataclass(frozen=True)
class Pair:
    """One of the run's views, with what the dataset has of it."""

    own: View  # its image is a path that does not exist
    fingerprint: Fingerprint | None  # a run of an older format has none
    theirs: View | None
    changed: bool = False

    @property
    def view(self) -> View:
        return self.own if self.changed or self.theirs is None else replace(self.theirs, camera=self.own.camera)


def read_own_views(run: Run, folder: Path, needed_split: str = "train", with_added: bool = False) -> Dataset:
    """Return the run's cameras, in its splits and their order, with their images from the dataset in `folder`.

    A view that the dataset has lost or changed gets an image that does not exist, and the result's notes name it. The
    dataset is refused if most of the views of `needed_split`, or of the training split, have changed. `with_added`
    takes the dataset's own test and validation splits instead, if they have images that the run has not seen.
    """
    cameras, fingerprints = run.read_cameras(), run.read_fingerprints()
    if any(len(each) != len(cameras.splits.get(split, [])) for split, each in fingerprints.items()):
        raise UserError(f"{run.folder / CAMERAS} is damaged: its files list different views.", RESTORE_HINT)
    dataset = _in_coordinates_of(cameras, read_dataset(folder, train_on_all=True))
    index, pairs = _PoseIndex(dataset.views), dict[str, list[Pair]]()
    for split in filter(cameras.splits.__contains__, SPLITS):
        own = _without_images(cameras.splits[split], fingerprints.get(split, []), run.folder / CAMERAS / "absent")
        pairs[split] = _paired(own, index, set(dataset.splits.get(split, [])))
    paired = {pair.theirs for each in pairs.values() for pair in each}
    added = [view for view in with_images(dataset.views) if view not in paired]
    moved = {checksum_of(view.image): view for view in added}  # a known image at another pose is not a new view
    pairs = {split: _with_changes_marked(each, moved) for split, each in pairs.items()}
    known = {pair.theirs: pair for each in pairs.values() for pair in each}
    new = set(added) - known.keys()
    new_training = len(new.intersection(dataset.splits["train"]))

    splits, notes = cameras.splits | {split: [pair.view for pair in each] for split, each in pairs.items()}, []
    for split in filter(pairs.__contains__, dict.fromkeys(["train", needed_split])):
        changed = [pair.own.image.name for pair in pairs[split] if pair.changed]
        lost = [pair.own.image.name for pair in pairs[split] if not (pair.changed or pair.view.image.is_file())]
        kept = len(pairs[split]) - len(changed) - len(lost)
        # Lost training views matter only to a caller that needs them, or if other views have taken their place.
        lost_matter = split == "train" and (needed_split == "train" or new_training > 0)
        if len(changed) + len(lost) * lost_matter > kept:
            raise UserError(
                f"{folder} is not the dataset that {run.folder} was trained on: of the run's {len(pairs[split])} "
                f"{split} views, it lacks {len(lost)}, and {len(changed)} have another image or camera.",
                "Give that one, or train anew.",
            )
        for names, fate in ((changed, "have another image or camera now"), (lost * lost_matter, "are gone")):
            if names:
                notes.append(
                    f"{len(names)} of the run's {split} views {fate}, and are left out: {summarise_names(names)}."
                )
    if new_training:
        notes.append(f"{new_training} training views were added after training began. Only a new run would use them.")
    for split in SPLITS[1:] if with_added else ():
        if new.intersection(views := dataset.splits.get(split, [])):
            trained = {pair.view.image for pair in pairs["train"]} - {pair.view.image for pair in pairs.get(split, [])}
            splits[split] = [known[view].view if view in known else view for view in views if view.image not in trained]
    return run.as_trained(
        replace(dataset, splits=splits, dataset_to_scene=cameras.dataset_to_scene, notes=tuple(notes))
    )


class _PoseIndex:
    def __init__(self, views: list[View]) -> None:
        self.views = sorted(views, key=lambda view: self._key(view.camera))
        self.keys = np.array([self._key(view.camera) for view in self.views])

    def at_pose_of(self, camera: Camera) -> list[View]:
        pose = camera.camera_to_world
        key, margin = self._key(camera), TOLERANCE * (1 + float(np.abs(pose).max()) / 100)
        start, end = self.keys.searchsorted([key - 2 * margin, key + 2 * margin])
        return [view for view in self.views[start:end] if np.abs(view.camera.camera_to_world - pose).max() <= margin]

    @staticmethod
    def _key(camera: Camera) -> float:
        return float(camera.camera_to_world.ravel() @ POSE_WEIGHTS)


def _in_coordinates_of(cameras: Dataset, dataset: Dataset) -> Dataset:
    """A reader may centre and scale a dataset by all of its poses, so its coordinates can change with its views."""
    if np.array_equal(cameras.dataset_to_scene, dataset.dataset_to_scene):
        return dataset
    change = np.linalg.solve(cameras.dataset_to_scene, dataset.dataset_to_scene)
    moved = {view: replace(view, camera=view.camera.transformed(change)) for view in dataset.views}
    splits = {split: [moved[view] for view in dataset.splits[split]] for split in SPLITS if split in dataset.splits}
    return replace(dataset, splits=splits, points=None)


def _without_images(views: list[View], fingerprints: list[Fingerprint], nowhere: Path) -> list[Pair]:
    return [
        Pair(View(view.camera, nowhere / Path((fingerprint or view.image).name).name), fingerprint, None)
        for view, fingerprint in zip_longest(views, fingerprints)
    ]


def _paired(unpaired: list[Pair], index: _PoseIndex, same_split: set[View]) -> list[Pair]:
    """Give each of one split's views the dataset's view at its pose."""
    pairs, taken = [], set[View]()

    def unlikeness(pair: Pair, view: View) -> tuple[bool, ...]:
        other_file = pair.fingerprint is not None and pair.fingerprint.checksum != checksum_of(view.image)
        other_lens, other_name = not _same_lens(view.camera, pair.own.camera), view.image.name != pair.own.image.name
        return other_lens, view not in same_split, other_file, view in taken, other_name

    for pair in unpaired:
        candidates = index.at_pose_of(pair.own.camera)
        if len(candidates) > 1:  # a zoom lens, a still camera or two splits may have several views at one pose
            candidates.sort(key=partial(unlikeness, pair))
        taken.update(candidates[:1])
        pairs.append(replace(pair, theirs=next(iter(candidates), None)))
    return pairs


def _with_changes_marked(pairs: list[Pair], moved: dict[int | None, View]) -> list[Pair]:
    """Mark one split's views whose pose, lens or image has changed. `moved` has the unpaired views by checksum."""
    marked, rewritten, same_picture = list(pairs), [], dict[int, bool]()
    for number, pair in enumerate(pairs):
        fingerprint, theirs = pair.fingerprint, pair.theirs
        checksum = fingerprint.checksum if fingerprint else None
        if theirs is None:
            if checksum is not None and checksum in moved:
                marked[number] = replace(pair, theirs=moved[checksum], changed=True)
        elif not theirs.image.is_file():
            continue
        elif not _same_lens(pair.own.camera, theirs.camera):
            # The size of a view that had no image was only a guess.
            was_guessed = fingerprint is not None and checksum is None
            marked[number] = replace(pair, own=theirs) if was_guessed else replace(pair, changed=True)
        elif fingerprint and checksum is not None and checksum != checksum_of(theirs.image):
            rewritten.append(number)
            if fingerprint.thumbnail:
                same_picture[number] = fingerprint.looks_like(theirs)
    # A file with no thumbnail counts as saved again if that is true of all the rewritten files that have one.
    all_saved_again = bool(same_picture) and all(same_picture.values())
    for number in rewritten:
        marked[number] = replace(pairs[number], changed=not same_picture.get(number, all_saved_again))
    return marked


def _same_lens(ours: Camera, theirs: Camera) -> bool:
    """Compare everything but the poses."""
    numbers = [np.hstack([v for k, v in vars(each).items() if k != "camera_to_world"]) for each in (ours, theirs)]
    return len(numbers[0]) == len(numbers[1]) and np.allclose(numbers[0], numbers[1], rtol=TOLERANCE, atol=TOLERANCE)

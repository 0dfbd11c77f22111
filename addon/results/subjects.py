"""Which subject a run shows, so that a result replaces only the results of the same subject.

Runs of one dataset show one subject. So do captures of the same objects, whatever their quality or rig.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any
from uuid import uuid4

import bpy
from bpy.props import CollectionProperty, StringProperty

from ...backend.runs.dataset_path import find_dataset
from ...datasets.errors import UserError
from ...datasets.files import read_json
from ..field.objects import fields_among, run_of
from ..ui.property_helpers import resolved_path
from .placing import GROUP_KEY, results_collection, results_collections, unused_group

SUBJECT_KEY = "nerfsmith_subject"  # on a collection of results: the name of its `Subject`


class SubjectFolder(bpy.types.PropertyGroup):
    path: StringProperty()


class Subject(bpy.types.PropertyGroup):
    """A subject that a scene knows. Its name is a random identifier."""

    folders: CollectionProperty(type=SubjectFolder)  # its datasets and runs
    # The captured objects' names, one on each line. A pointer would keep a deleted object in the .blend file.
    source: StringProperty()


def record_capture(scene: bpy.types.Scene, dataset: Path, source: Iterable[bpy.types.Object]) -> None:
    """Record what a new dataset shows. If the same objects were captured before, it shows the same subject."""
    names = "\n".join(sorted(item.name for item in source))
    subject = next((each for each in scene.nerfsmith.subjects if names and each.source == names), None)
    subject = subject or _new_subject(scene)
    subject.source = names
    _assign(scene, dataset, subject)


def record_run(scene: bpy.types.Scene, run: Path, dataset: Path) -> None:
    """Record that a run shows the subject of this dataset."""
    subject = _find_subject(scene, dataset) or _new_subject(scene)
    for folder in (dataset, run):
        _assign(scene, folder, subject)


def results_group(scene: bpy.types.Scene, run: Path, preset: str) -> str:
    """Return the group for a run's results: "fast" for that preset's first subject, "fast 2" for its second."""
    subject = _subject_of_run(scene, run)
    for collection in results_collections(scene):
        if collection[GROUP_KEY].split()[0] == preset and _subject_of_collection(scene, collection) == subject:
            return collection[GROUP_KEY]
    group = unused_group(scene, preset)
    results_collection(scene, group)[SUBJECT_KEY] = subject
    return group


def sources_of_results(scene: bpy.types.Scene) -> list[bpy.types.Object]:
    """Return the captured objects of every subject that has results in the scene."""
    present = {collection.get(SUBJECT_KEY) for collection in results_collections(scene) if collection.objects}
    names = {name for each in scene.nerfsmith.subjects if each.name in present for name in each.source.splitlines()}
    return [item for item in scene.objects if item.name in names]


def _subject_of_run(scene: bpy.types.Scene, run: Path) -> str:
    if _find_subject(scene, run) is None:
        record_run(scene, run, _dataset_of(run))
    return _find_subject(scene, run).name


def _subject_of_collection(scene: bpy.types.Scene, collection: bpy.types.Collection) -> str | None:
    """Return a collection's subject. One from an older .blend file has none, and takes that of its field."""
    if collection.get(SUBJECT_KEY) is None and (fields := fields_among(collection.objects)):
        collection[SUBJECT_KEY] = _subject_of_run(scene, run_of(fields[0]))
    return collection.get(SUBJECT_KEY)


def _dataset_of(run: Path) -> Path:
    """Return the dataset that a run names, by a full or a relative path. A run that names none stands for itself."""
    try:
        return find_dataset(read_json(run / "config.json")["dataset"], run, lambda _: False)
    except (AttributeError, KeyError, TypeError, UserError):
        return run


def _find_subject(scene: bpy.types.Scene, folder: Path) -> Any:
    return next((subject for subject in scene.nerfsmith.subjects if folder in _folders_of(subject)), None)


def _new_subject(scene: bpy.types.Scene) -> Any:
    subject = scene.nerfsmith.subjects.add()
    subject.name = uuid4().hex
    return subject


def _assign(scene: bpy.types.Scene, folder: Path, subject: Any) -> None:
    """Give a folder to one subject alone. A numbered folder's name is used again after the user has deleted it."""
    if (owner := _find_subject(scene, folder)) is not None:
        owner.folders.remove(_folders_of(owner).index(folder))
    subject.folders.add().path = str(folder)


def _folders_of(subject: Any) -> list[Path]:
    return [resolved_path(folder.path, subject.id_data.library) for folder in subject.folders]

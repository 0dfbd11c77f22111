"""The run folder: what training writes, and all that rendering and export need. docs/formats.md describes its files."""

import dataclasses
import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from pydantic import TypeAdapter, ValidationError

from ...datasets.dataset import SPIRAL, SPLITS, Dataset, View
from ...datasets.errors import Hint, UserError
from ...datasets.files import lock_folder, read_json, remove_temp_files, write_json
from ...datasets.formats.nerf_synthetic import image_path, read_synthetic, transforms_path, write_synthetic
from ..config.grid import GridConfig
from ..config.train import TrainSettings
from ..core.scene_space import SceneSpace
from ..core.state import State, prefixed, section
from ..data.scene_description import SceneDescription
from ..fields.base import Field
from ..fields.presets import restore_field
from ..io.checkpoint_files import (
    RESTORE_HINT,
    discard_partial_checkpoint,
    finish_checkpoint,
    read_tensors,
    tensor_error_context,
    write_tensors,
    writing_checkpoint,
)
from ..io.output_dir import OutputDir
from ..runtime.devices import Hardware
from .dataset_path import find_dataset, path_to_store
from .fingerprints import Fingerprints, take_fingerprints
from .upgrade import FORMAT_VERSION, pop_version, upgrade

FORMAT = "nerfsmith-run"
CONFIG, CAMERAS, HISTORY = "config.json", "cameras", "history.jsonl"
FINGERPRINTS = f"{CAMERAS}/images.json"
FIELD, RESUME = "field.safetensors", "resume.safetensors"


@dataclass(frozen=True)
class RunConfig:
    """The content of config.json."""

    dataset: Path  # this is absolute in memory, and relative to the run in the file
    settings: TrainSettings
    space: SceneSpace
    grid: GridConfig = dataclasses.field(default_factory=GridConfig)  # `paper` has no grid, and does not store this
    scene: SceneDescription | None = None  # an imported run, or one of an older format, has none until it trains
    id: str = ""  # the checkpoint files hold this too, so that another run's are not taken for this one's


CONFIG_JSON, FINGERPRINTS_JSON = TypeAdapter(RunConfig), TypeAdapter(Fingerprints)


class TrainingPosition(NamedTuple):
    """How far training has come."""

    step: int
    seconds: float
    progress: float
    total_seconds: float  # the budget that `progress` is a fraction of, or 0 if the budget is in steps


@contextmanager
def lock_run_folder(folder: Path, overwrite: bool) -> Iterator[bool]:
    """Become the folder's only writer, or refuse a folder that may not be written. Yields whether it holds a run."""
    with lock_folder(folder):
        holds_run = Run.exists(folder)
        if holds_run and not overwrite:
            raise UserError(f"{folder} already holds a run.", Hint("Use {resume} to carry on, or {overwrite}."))
        if OutputDir(folder, CONFIG, "run").holds_output():
            _read_config(folder)  # this refuses another program's config.json
        discard_partial_checkpoint(folder)
        remove_temp_files(folder)
        yield holds_run


@dataclass
class Run:
    folder: Path
    config: RunConfig
    # A new run keeps its cameras here until its first checkpoint. Until then, the folder may hold an earlier run.
    unsaved: Dataset | None = None
    unsaved_fingerprints: Fingerprints | None = None

    @staticmethod
    def exists(folder: Path) -> bool:
        return _find_config(folder) is not None

    @classmethod
    def open(cls, folder: Path) -> Self:
        path, content = folder / CONFIG, _read_config(folder)
        try:
            if isinstance(content.get("space"), dict):  # or else the validation says what is wrong
                upgrade(int(content["version"]), config=content)
            config = CONFIG_JSON.validate_python(content)
        except ValidationError as error:
            problem = error.errors()[0]
            key = ".".join(map(str, problem["loc"]))
            raise UserError(f"{path} is damaged at {key}: {problem['msg']}.", RESTORE_HINT) from error
        except UserError as error:
            raise UserError(f"{path} is damaged: {error.cause}", *error.hints) from error
        space = config.space
        numbers = [*space.dataset_to_field.flat, *space.low, *space.high, space.near, space.far]
        if not (np.isfinite(numbers).all() and space.scale > 0 and np.less(space.low, space.high).all()):
            raise UserError(f"{path} is damaged at space: it is empty or not finite.", RESTORE_HINT)
        dataset = find_dataset(content["dataset"], folder, lambda other: _has_config(other, content))
        return cls(folder, replace(config, dataset=dataset))

    @classmethod
    def create(cls, folder: Path, config: RunConfig, dataset: Dataset) -> Self:
        """Start a new run. It writes nothing, and so replaces no earlier run, until its first checkpoint."""
        # The id is a hash and not random, so that a repeatable run gives the same bytes each time.
        fingerprints = take_fingerprints(dataset)
        digest = hashlib.sha256(repr((replace(config, dataset=Path()), fingerprints)).encode())
        digest.update(np.array([view.camera.camera_to_world for view in dataset.views]).tobytes())
        return cls(folder, replace(config, id=digest.hexdigest()[:16]), dataset, fingerprints)

    def resumed(self, settings: TrainSettings, scene: SceneDescription, folder: Path, dataset: Dataset) -> Self:
        """Return the run as it trains further. `dataset` has its own views, as they were found in `folder`."""
        fingerprints = None if self.read_fingerprints() else take_fingerprints(dataset)
        config = replace(self.config, dataset=folder.resolve(), settings=settings, scene=scene)
        return replace(self, config=config, unsaved_fingerprints=fingerprints)

    def read_cameras(self) -> Dataset:
        """Return the dataset's cameras at their full size, without its images."""
        return self.as_trained(self.unsaved or read_synthetic(self.folder / CAMERAS))

    def as_trained(self, dataset: Dataset) -> Dataset:
        """Give a dataset the up direction, the matte and the exposure that the run was trained with."""
        if self.config.scene:
            return self.config.scene.applied_to(dataset)
        return dataset.with_views({view: replace(view, exposure=0) for view in dataset.views})

    def read_fingerprints(self) -> Fingerprints:
        """Return the fingerprints of the images of `read_cameras`. A run of an older format has none."""
        path = self.folder / FINGERPRINTS
        if self.unsaved_fingerprints or not path.is_file():
            return self.unsaved_fingerprints or {}
        try:
            return FINGERPRINTS_JSON.validate_python(read_json(path))
        except ValidationError as error:
            raise UserError(f"{path} is damaged.", RESTORE_HINT) from error

    def read_field(self, hardware: Hardware) -> Field:
        """Read the field for rendering."""
        with tensor_error_context(self.folder / FIELD):
            return self._restore_field(self.read_state(FIELD), hardware)

    def read_training(self, hardware: Hardware) -> tuple[Field, State]:
        """Read the field with its optimiser, and the `trainer_state` that `write_checkpoint` was given."""
        with tensor_error_context(self.folder / RESUME):
            state = self.read_state(RESUME)
            # These are copies, since a view would keep the file open, and Windows could not replace it.
            trainer_state = {name: tensor.clone() for name, tensor in state.items() if not name.startswith("field.")}
            return self._restore_field(section("field", state), hardware), trainer_state

    def read_position(self) -> TrainingPosition:
        with tensor_error_context(self.folder / RESUME):
            step, *rest = self.read_state(RESUME, "position")["position"].tolist()
            return TrainingPosition(int(step), *rest)

    def read_state(self, name: str, prefix: str = "") -> State:
        """Read the tensors of FIELD or RESUME whose stored names start with `prefix`, in today's format."""
        path = self.folder / name
        if not path.is_file():
            effect = "The run cannot train further without it" if name == RESUME else "The run has no field to show"
            raise UserError(f"{path} is missing. {effect}.", RESTORE_HINT)
        state, run_id = read_tensors(path, (prefix, "version"))
        if run_id and run_id != self.config.id:
            raise UserError(
                f"{path} belongs to another run than the config.json beside it.", "Restore this run's own files."
            )
        with tensor_error_context(path):
            upgrade(pop_version(state, run_id), tensors=state)
        return state

    def write_checkpoint(
        self, field: Field, trainer_state: State, position: TrainingPosition, history: Sequence[dict[str, float]] = ()
    ) -> None:
        """Replace all of the run's files atomically. `history` holds the records since the last checkpoint."""
        trainer_state = trainer_state | {"position": torch.tensor(position, dtype=torch.float64, device="cpu")}
        version, run_id = {"version": torch.tensor(FORMAT_VERSION, device="cpu")}, self.config.id
        config = CONFIG_JSON.dump_python(
            self.config, exclude={"grid"} if self.config.settings.preset == "paper" else None
        )
        with writing_checkpoint(self.folder) as staging:
            # Only one of the two states is in memory at a time.
            write_tensors(staging / FIELD, field.state(resumable=False) | version, run_id)
            write_tensors(
                staging / RESUME, prefixed("field", field.state(resumable=True)) | trainer_state | version, run_id
            )
            content = {"format": FORMAT, "version": FORMAT_VERSION} | config
            content["dataset"] = path_to_store(self.config.dataset, self.folder)
            (staging / CONFIG).write_text(json.dumps(content, indent=2, default=str), encoding="utf-8")
            if self.unsaved:
                _write_cameras(staging / CAMERAS, self.unsaved)
            elif (self.folder / HISTORY).is_file():
                shutil.copyfile(self.folder / HISTORY, staging / HISTORY)
            if self.unsaved_fingerprints:
                write_json(staging / FINGERPRINTS, FINGERPRINTS_JSON.dump_python(self.unsaved_fingerprints))
            with (staging / HISTORY).open("a", encoding="utf-8") as file:
                file.writelines(json.dumps(record) + "\n" for record in history)
        self.unsaved = self.unsaved_fingerprints = None

    def _restore_field(self, state: State, hardware: Hardware) -> Field:
        return restore_field(self.config.settings, self.config.grid, self.config.space, state, hardware)


def _find_config(folder: Path) -> dict[str, Any] | None:
    """Return the content of the folder's config.json, if nerfsmith wrote it."""
    if str(folder).encode(errors="replace").decode() != str(folder):  # safetensors would write there, but not read
        raise UserError(f"The path {folder} is not valid UTF-8, which a run's must be.", "Rename it or choose another.")
    finish_checkpoint(folder)
    content = read_json(folder / CONFIG) if (folder / CONFIG).is_file() else None
    return content if isinstance(content, dict) and content.get("format") == FORMAT else None


def _has_config(folder: Path, content: dict[str, Any]) -> bool:
    """Return whether the folder holds a copy of the run whose config.json has `content`."""
    with suppress(UserError):
        other = read_json(folder / CONFIG)
        return isinstance(other, dict) and other.get("id") == content.get("id") and other.get("format") == FORMAT
    return False


def _read_config(folder: Path) -> dict[str, Any]:
    if (content := _find_config(folder)) is None:
        raise UserError(
            f"{folder} is not a run: it has no {CONFIG} from nerfsmith.", "Give the folder that `train` wrote."
        )
    if content.get("version") not in range(1, FORMAT_VERSION + 1):
        raise UserError(
            f"{folder / CONFIG} has format version {content.get('version')}, and this nerfsmith reads up to version "
            f"{FORMAT_VERSION}.",
            "Upgrade nerfsmith.",
        )
    return content


def _write_cameras(folder: Path, dataset: Dataset) -> None:
    splits = {
        split: [View(view.camera, image_path(folder, split, number)) for number, view in enumerate(views)]
        for split, views in dataset.splits.items()
    }
    write_synthetic(folder, Dataset(splits, dataset.dataset_to_scene))
    for split in {*SPLITS, SPIRAL} - splits.keys():
        transforms_path(folder, split).touch()  # an empty file in a checkpoint removes the earlier run's file

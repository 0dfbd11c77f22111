"""The run folder: what training leaves behind, and all that rendering and export need."""

import hashlib
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from pydantic import TypeAdapter, ValidationError

from ...datasets.cameras import Array
from ...datasets.dataset import SPIRAL, SPLITS, Dataset, View
from ...datasets.errors import UserError
from ...datasets.files import locked, read_json, remove_temp_files
from ...datasets.synthetic import image_path, read_synthetic, transforms_path, write_synthetic
from ..config.train import TrainSettings
from ..core.field import Field, State, prefixed, section
from ..core.scene_space import SceneSpace
from ..fields.presets import restore_field
from ..io.checkpoint_files import (
    discard_draft,
    finish_replacing,
    interpreting,
    read_tensors,
    replacing_together,
    write_tensors,
)
from ..io.output_dir import OutputDir
from ..runtime.devices import Hardware

FORMAT, FORMAT_VERSION = "nerfsmith-run", 2
CONFIG, CAMERAS, HISTORY = "config.json", "cameras", "history.jsonl"
FIELD, RESUME = "field.safetensors", "resume.safetensors"


@dataclass(frozen=True)
class RunConfig:
    dataset: Path
    settings: TrainSettings
    space: SceneSpace
    id: str = ""  # also in the files of tensors, which tells them from another run's


CONFIG_JSON = TypeAdapter(RunConfig)


class TrainingPosition(NamedTuple):
    """How far training has come."""

    step: int
    seconds: float
    progress: float
    total_seconds: float  # the budget that `progress` is a share of, or 0 if that is in steps


@contextmanager
def claimed(folder: Path, overwrite: bool) -> Iterator[bool]:
    """Be the folder's only writer. Yields whether it holds a run, and refuses a folder that may not be written."""
    with locked(folder):
        occupied = Run.exists(folder)
        if occupied and not overwrite:
            raise UserError(f"{folder} already holds a run. Use `train --resume` to carry on, or --overwrite.")
        if OutputDir(folder, CONFIG, "run").holds_output():
            _read_config(folder)  # other programs write a config.json too
        discard_draft(folder)
        remove_temp_files(folder)
        yield occupied


@dataclass
class Run:
    folder: Path
    config: RunConfig
    unsaved: Dataset | None = None  # a new run's cameras. Until its first checkpoint, the folder is not yet its own

    @staticmethod
    def exists(folder: Path) -> bool:
        return _own_config(folder) is not None

    @classmethod
    def open(cls, folder: Path) -> Self:
        path, content = folder / CONFIG, _read_config(folder)
        try:
            config = CONFIG_JSON.validate_python(content)
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            raise UserError(f"{path} is damaged at {place}: {problem['msg']}. Restore it or train again.") from error
        except UserError as error:
            raise UserError(f"{path} is damaged: {error}") from error
        space = config.space
        numbers = [*space.dataset_to_field.flat, *space.low, *space.high, space.near, space.far]
        if not (np.isfinite(numbers).all() and space.scale > 0 and np.less(space.low, space.high).all()):
            raise UserError(f"{path} is damaged at space: it is empty or not finite. Restore it or train again.")
        return cls(folder, config)

    @classmethod
    def begin(cls, folder: Path, config: RunConfig, dataset: Dataset) -> Self:
        """A new run. It writes nothing, and so replaces no earlier one, until its first checkpoint."""
        # Not random, so that a repeatable run is so to the byte.
        digest = hashlib.sha256(repr(config).encode() + _numbers(dataset).tobytes())
        return cls(folder, replace(config, id=digest.hexdigest()[:16]), dataset)

    def read_cameras(self) -> Dataset:
        """The dataset's cameras at their full size, without its images."""
        return self.unsaved or read_synthetic(self.folder / CAMERAS)

    def require_own(self, dataset: Dataset, folder: Path) -> None:
        ours, theirs = _numbers(self.read_cameras()), _numbers(dataset)
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, atol=1e-6):
            raise UserError(
                f"{folder} is not the dataset that {self.folder} was trained on. Give that one, or train anew."
            )

    def read_field(self, hardware: Hardware) -> Field:
        with interpreting(self.folder / FIELD):
            return restore_field(self.config.settings, self.read_state(FIELD), hardware)

    def read_training(self, hardware: Hardware) -> tuple[Field, State]:
        """The field with its optimiser, and the rest of what `write_checkpoint` was given."""
        with interpreting(self.folder / RESUME):
            state = self.read_state(RESUME)
            # Copies, since a view would keep the file open, and Windows could not replace it.
            rest = {name: tensor.clone() for name, tensor in state.items() if not name.startswith("field.")}
            return restore_field(self.config.settings, section("field", state), hardware), rest

    def read_position(self) -> TrainingPosition:
        with interpreting(self.folder / RESUME):
            step, *rest = self.read_state(RESUME, "position")["position"].tolist()
            return TrainingPosition(int(step), *rest)

    def read_state(self, name: str, prefix: str = "") -> State:
        path = self.folder / name
        if not path.is_file():
            remedy = "The run cannot train further without it" if name == RESUME else "The run has no field to show"
            raise UserError(f"{path} is missing. {remedy}: restore it, or train again.")
        return read_tensors(path, self.config.id, prefix)

    def write_checkpoint(
        self, field: Field, rest: State, position: TrainingPosition, history: Sequence[dict[str, float]] = ()
    ) -> None:
        """All of the run's files change as one, or none does. `history` is the records since the last checkpoint."""
        rest = rest | {"position": torch.tensor(position, dtype=torch.float64, device="cpu")}
        with replacing_together(self.folder) as draft:
            # One state at a time is in memory.
            write_tensors(draft / FIELD, field.state(resumable=False), self.config.id)
            write_tensors(draft / RESUME, prefixed("field", field.state(resumable=True)) | rest, self.config.id)
            content = {"format": FORMAT, "version": FORMAT_VERSION} | CONFIG_JSON.dump_python(self.config)
            (draft / CONFIG).write_text(json.dumps(content, indent=2, default=str), encoding="utf-8")
            if self.unsaved:
                _write_cameras(draft / CAMERAS, self.unsaved)
            elif (self.folder / HISTORY).is_file():
                shutil.copyfile(self.folder / HISTORY, draft / HISTORY)
            with (draft / HISTORY).open("a", encoding="utf-8") as file:
                file.writelines(json.dumps(record) + "\n" for record in history)
        self.unsaved = None


def _own_config(folder: Path) -> dict[str, Any] | None:
    if str(folder).encode(errors="replace").decode() != str(folder):  # safetensors would write there, but not read
        raise UserError(f"The path {folder} is not valid UTF-8, which a run's must be. Rename it or choose another.")
    finish_replacing(folder)
    content = read_json(folder / CONFIG) if (folder / CONFIG).is_file() else None
    return content if isinstance(content, dict) and content.get("format") == FORMAT else None


def _read_config(folder: Path) -> dict[str, Any]:
    if (content := _own_config(folder)) is None:
        raise UserError(
            f"{folder} is not a run: it has no {CONFIG} from nerfsmith. Give the folder that `train` wrote."
        )
    if content.get("version") not in range(1, FORMAT_VERSION + 1):
        raise UserError(
            f"{folder / CONFIG} has format version {content.get('version')}, and this nerfsmith reads up to version "
            f"{FORMAT_VERSION}. Upgrade nerfsmith."
        )
    return content


def _write_cameras(folder: Path, dataset: Dataset) -> None:
    splits = {
        split: [View(view.camera, image_path(folder, split, number)) for number, view in enumerate(views)]
        for split, views in dataset.splits.items()
    }
    write_synthetic(folder, Dataset(splits, dataset.dataset_to_scene))
    for split in {*SPLITS, SPIRAL} - splits.keys():
        transforms_path(folder, split).touch()  # removes an earlier run's


def _numbers(dataset: Dataset) -> Array:
    """What tells datasets apart. Captures share their poses, so the way back to the scene counts too."""
    cameras = (view.camera for view in dataset.splits["train"])
    rows = ([*camera.camera_to_world.flat, camera.width, camera.height, camera.focal_x] for camera in cameras)
    return np.concatenate([dataset.dataset_to_scene.ravel(), *rows])

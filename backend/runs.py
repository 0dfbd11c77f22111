"""The run folder: what training leaves behind, and all that rendering and export need."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import safetensors
import safetensors.torch
import torch
from pydantic import TypeAdapter, ValidationError

from ..datasets.cameras import Camera
from ..datasets.dataset import SPIRAL, SPLITS, Dataset, View
from ..datasets.errors import UserError
from ..datasets.files import holds_earlier_output, read_json, replacing, write_json
from ..datasets.synthetic import image_path, read_synthetic, transforms_path, write_synthetic
from .devices import Hardware
from .field import Field, State, prefixed
from .presets import restore_field
from .settings import TrainSettings
from .space import SceneSpace

FORMAT, FORMAT_VERSION = "nerfsmith-run", 1
CONFIG, CAMERAS, HISTORY = "config.json", "cameras", "history.jsonl"
FIELD, RESUME = "field.safetensors", "resume.safetensors"


@dataclass(frozen=True)
class RunConfig:
    dataset: Path
    settings: TrainSettings
    space: SceneSpace


class Position(NamedTuple):
    """How far training has come."""

    step: int
    seconds: float
    progress: float
    total_seconds: float  # the budget that `progress` is a share of, or 0 if that is in steps


@dataclass(frozen=True)
class Run:
    folder: Path
    config: RunConfig

    @staticmethod
    def exists(folder: Path) -> bool:
        content = read_json(folder / CONFIG) if (folder / CONFIG).is_file() else None
        return isinstance(content, dict) and content.get("format") == FORMAT

    @classmethod
    def require_writable(cls, folder: Path, overwrite: bool) -> None:
        if holds_earlier_output(folder, CONFIG, "run", overwrite or not cls.exists(folder)):
            cls.open(folder)  # other programs write a config.json too

    @classmethod
    def open(cls, folder: Path) -> Self:
        if not cls.exists(folder):
            raise UserError(
                f"{folder} is not a run: it has no {CONFIG} from nerfsmith. Give the folder that `train` wrote."
            )
        content = read_json(folder / CONFIG)
        if content.get("version") != FORMAT_VERSION:
            raise UserError(
                f"{folder / CONFIG} has format version {content.get('version')}, and this nerfsmith reads version "
                f"{FORMAT_VERSION}. Upgrade nerfsmith."
            )
        try:
            return cls(folder, TypeAdapter(RunConfig).validate_python(content))
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            raise UserError(
                f"{folder / CONFIG} is damaged at {place}: {problem['msg']}. Restore it or train again."
            ) from error

    @classmethod
    def create(cls, folder: Path, config: RunConfig, dataset: Dataset) -> Self:
        """Start a run, removing the files of an earlier one and no others."""
        cameras = folder / CAMERAS
        for stale in (
            folder / FIELD,
            folder / RESUME,
            folder / HISTORY,
            *(transforms_path(cameras, s) for s in (*SPLITS, SPIRAL)),
        ):
            if stale.is_file():
                stale.unlink()
        run = cls(folder, config)
        run.write_config()
        splits = {
            split: [View(view.camera, image_path(cameras, split, number)) for number, view in enumerate(views)]
            for split, views in dataset.splits.items()
        }
        write_synthetic(cameras, Dataset(splits, dataset.dataset_to_scene))
        return run

    def write_config(self) -> None:
        content = TypeAdapter(RunConfig).dump_python(self.config, mode="json")
        write_json(self.folder / CONFIG, {"format": FORMAT, "version": FORMAT_VERSION} | content)

    def read_cameras(self) -> Dataset:
        """The dataset's cameras at their full size, without its images."""
        return read_synthetic(self.folder / CAMERAS)

    def require_own(self, dataset: Dataset, folder: Path) -> None:
        """Captures share their poses, so the way back to the scene is compared too."""
        ours, theirs = (
            np.concatenate([each.dataset_to_scene.ravel(), *(_numbers(view.camera) for view in each.splits["train"])])
            for each in (self.read_cameras(), dataset)
        )
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, atol=1e-6):
            raise UserError(
                f"{folder} is not the dataset that {self.folder} was trained on. Give that one, or train anew."
            )

    def read_field(self, hardware: Hardware) -> Field:
        return restore_field(self.config.settings, self.read_state(FIELD), hardware)

    def read_state(self, name: str) -> State:
        path = self.folder / name
        if not path.is_file():
            raise UserError(f"{path} is missing: training ended before its first checkpoint. Train the run again.")
        try:
            return safetensors.torch.load_file(path)
        except (OSError, safetensors.SafetensorError) as error:
            raise UserError(f"{path} cannot be read ({error}). Restore it or train again.") from error

    def write_checkpoint(self, field: Field, sampler: State, position: Position) -> None:
        # The field goes first: a run that says it is finished must have its finished field.
        self._write_state(FIELD, field.state(resumable=False))
        state = prefixed("field", field.state(resumable=True)) | prefixed("sampler", sampler)
        self._write_state(RESUME, state | {"position": torch.tensor(position, dtype=torch.float64, device="cpu")})

    def _write_state(self, name: str, state: State) -> None:
        with replacing(self.folder / name) as draft:
            try:
                safetensors.torch.save_file(
                    {key: value.detach().cpu().contiguous() for key, value in state.items()}, draft
                )
            except safetensors.SafetensorError as error:
                raise OSError(None, str(error)) from error
            shutil.copymode(self.folder / CONFIG, draft)  # safetensors would leave it readable to its owner alone

    def append_history(self, records: list[dict[str, float]]) -> None:
        with (self.folder / HISTORY).open("a", encoding="utf-8") as history:
            history.writelines(json.dumps(record) + "\n" for record in records)


def _numbers(camera: Camera) -> list[float]:
    return [*camera.camera_to_world.flat, camera.width, camera.height, camera.focal_x]

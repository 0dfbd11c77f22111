"""What Blender needs to know to stand a field, or a dataset's cameras, in its scene."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...datasets.cameras import Array, focus_point, similarity_from
from ...datasets.dataset import SPLITS, Dataset
from ...datasets.errors import Message
from ..core.scene_space import Ndc, SceneSpace
from ..io.dataset_loader import read_dataset
from .placement import is_capture, upright_in_scene

FORWARD_REACH = 4.0  # a forward-facing space has no end, so its box ends this many times as far as it begins


@dataclass(frozen=True, eq=False)
class FieldTransform:
    """A field's own frame: upright, in scene units, and centred on the subject."""

    to_scene: Array  # [4, 4], rigid
    to_dataset: Array  # [4, 4]
    upright: Array  # [4, 4]
    half_size: Array  # [3], of the box around the subject
    viewpoint: Array  # [4, 4]: a training camera's pose in this frame
    captured: bool  # so that a source object stands in the same place

    @classmethod
    def of(cls, space: SceneSpace, dataset: Dataset) -> Self:
        upright = upright_in_scene(dataset)
        to_upright = upright @ dataset.dataset_to_scene @ np.linalg.inv(space.dataset_to_field)
        corners = _corners(space) @ to_upright[:3, :3].T + to_upright[:3, 3]
        low, high = corners.min(0), corners.max(0)
        to_scene = np.linalg.inv(upright) @ similarity_from(1, (low + high) / 2)
        to_dataset = np.linalg.inv(dataset.dataset_to_scene) @ to_scene
        viewpoint = dataset.splits["train"][0].camera.transformed(np.linalg.inv(to_dataset)).camera_to_world
        return cls(to_scene, to_dataset, upright, (high - low) / 2, viewpoint, is_capture(dataset))

    def description(self, preset: str) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in ("to_scene", "upright", "half_size", "viewpoint")}
        return {"preset": preset, "captured": self.captured} | {name: array.tolist() for name, array in arrays.items()}


def describe_cameras(folder: Path) -> dict[str, Any]:
    """Each camera as five points in the scene: its position, and the corners of its image from the top left."""
    dataset = read_dataset(folder)
    cameras = {
        split: [view.camera.transformed(dataset.dataset_to_scene) for view in dataset.splits[split]]
        for split in SPLITS
        if split in dataset.splits
    }
    focus = focus_point(cameras["train"])
    depth = 0.08 * (float(np.median([np.linalg.norm(camera.position - focus) for camera in cameras["train"]])) or 1)
    splits = {
        split: [np.vstack([one.position, one.corners(depth)]).tolist() for one in each]
        for split, each in cameras.items()
    }
    notes = [note.cause if isinstance(note, Message) else note for note in dataset.notes]  # hints are about training
    return {"splits": splits, "upright": upright_in_scene(dataset).tolist(), "notes": notes}


def _corners(space: SceneSpace) -> Array:
    """Of the subject's box [8, 3], before the warp."""
    corners = np.array(list(product(*zip(space.low, space.high, strict=True))))
    if not isinstance(space.warp, Ndc):
        return corners
    distance = np.tile([1, FORWARD_REACH], 4)[:, None]
    return np.column_stack([corners[:, :2] / space.warp.focal, -np.ones(8)]) * distance

"""What Blender needs to know to place a field, or a dataset's cameras, in its scene."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np

from ...datasets.cameras import Array, focus_point, similarity_from
from ...datasets.dataset import SPLITS, Dataset
from ...datasets.errors import Message, UserError
from ...datasets.orientation import is_capture, upright_in_scene
from ..core.scene_space import Ndc, SceneSpace
from ..data.scene_description import describe_scene
from ..io.dataset_loader import read_dataset
from ..protocol.requests import DescribeCameras
from ..runs.run import Run

# NDC space reaches to infinity, so its bounding box is cut off at this multiple of the near plane's distance.
NDC_BOX_FAR_OVER_NEAR = 4.0


@dataclass(frozen=True, eq=False)
class FieldTransform:
    """The coordinates of a field's object in Blender, which are upright, in scene units, and centred on the subject."""

    to_scene: Array  # [4, 4], rigid: from object coordinates to the scene's
    to_dataset: Array  # [4, 4]: from object coordinates to the dataset's
    upright: Array  # [4, 4]: the rotation from `upright_in_scene`
    half_size: Array  # [3]: half the size of the subject's bounding box
    viewpoint: Array  # [4, 4]: the first training camera's pose, in object coordinates
    captured: bool  # whether the dataset is a capture, whose source object stands in the same place

    @classmethod
    def from_space(cls, space: SceneSpace, dataset: Dataset) -> Self:
        upright = upright_in_scene(dataset)
        to_upright = upright @ dataset.dataset_to_scene @ np.linalg.inv(space.dataset_to_field)
        corners = _box_corners(space) @ to_upright[:3, :3].T + to_upright[:3, 3]
        low, high = corners.min(0), corners.max(0)
        to_scene = np.linalg.inv(upright) @ similarity_from(1, (low + high) / 2)
        to_dataset = np.linalg.inv(dataset.dataset_to_scene) @ to_scene
        viewpoint = dataset.splits["train"][0].camera.transformed(np.linalg.inv(to_dataset)).camera_to_world
        return cls(to_scene, to_dataset, upright, (high - low) / 2, viewpoint, is_capture(dataset))

    def description(self, preset: str) -> dict[str, Any]:
        """Return the answer to a `DescribeField` request."""
        arrays = {name: getattr(self, name) for name in ("to_scene", "upright", "half_size", "viewpoint")}
        return {"preset": preset, "captured": self.captured} | {name: array.tolist() for name, array in arrays.items()}


def describe_cameras(request: DescribeCameras) -> dict[str, Any]:
    """Return the answer to a `DescribeCameras` request.

    Each camera is a small frustum of five points in the scene: its position, then its image's corners from top left.
    """
    dataset = read_dataset(request.dataset, request.settings.train_on_all)
    scene = describe_scene(dataset, request.settings)
    dataset = scene.applied_to(dataset)
    cameras = {
        split: [view.camera.transformed(dataset.dataset_to_scene) for view in dataset.splits[split]]
        for split in SPLITS
        if split in dataset.splits
    }
    focus = focus_point(cameras["train"])
    depth = 0.08 * (float(np.median([np.linalg.norm(camera.position - focus) for camera in cameras["train"]])) or 1)
    splits = {
        split: [np.vstack([camera.position, camera.corners(depth)]).tolist() for camera in split_cameras]
        for split, split_cameras in cameras.items()
    }
    # The notes' hints are left out, because they are advice about training.
    notes = [note.cause if isinstance(note, Message) else note for note in dataset.notes]
    notes.append(f"The scene is taken to be {scene}")
    return {"splits": splits, "upright": _upright(dataset, request).tolist(), "notes": notes}


def _upright(dataset: Dataset, request: DescribeCameras) -> Array:
    """Return the rotation of the run's results, or else the one that a new run's results would get."""
    if request.run and request.settings.up == "auto":
        with suppress(UserError):  # the cameras can be shown without a run
            if (run := Run.open(request.run)).config.dataset.resolve() == request.dataset.resolve():
                return upright_in_scene(run.read_cameras())
    return upright_in_scene(dataset)


def _box_corners(space: SceneSpace) -> Array:
    """Return the corners [8, 3] of the subject's bounding box, in the field's space before its warp."""
    corners = np.array(list(product(*zip(space.low, space.high, strict=True))))
    if not isinstance(space.warp, Ndc):
        return corners
    distance = np.tile([1, NDC_BOX_FAR_OVER_NEAR], 4)[:, None]
    return np.column_stack([corners[:, :2] / space.warp.focal, -np.ones(8)]) * distance

"""The orientation of a dataset's results in a Blender scene. The add-on imports this, so it must not import torch."""

import numpy as np

from ...datasets.cameras import Array, scale_of
from ...datasets.dataset import Dataset
from ...datasets.orientation import upright_rotation


def is_capture(dataset: Dataset) -> bool:
    """Return whether the dataset was captured in Blender. Only then is `dataset_to_scene` just a shift and a scale."""
    to_scene = dataset.dataset_to_scene
    return np.allclose(to_scene[:3, :3] / scale_of(to_scene), np.eye(3)) and not np.allclose(to_scene, np.eye(4))


def upright_in_scene(dataset: Dataset) -> Array:
    """Return the rotation [4, 4] that turns results upright, once they are in the scene's coordinates."""
    if is_capture(dataset):
        return np.eye(4)  # a capture's results must line up with their source, however its cameras were tilted
    return upright_rotation([view.camera.transformed(dataset.dataset_to_scene) for view in dataset.splits["train"]])

"""How a dataset's results stand in a scene. Only numpy: the add-on imports this."""

import numpy as np

from ...datasets.cameras import Array, scale_of
from ...datasets.dataset import Dataset
from ...datasets.orientation import upright_rotation


def is_capture(dataset: Dataset) -> bool:
    """Only a capture leads back to a scene by a shift and a scale alone."""
    to_scene = dataset.dataset_to_scene
    return np.allclose(to_scene[:3, :3] / scale_of(to_scene), np.eye(3)) and not np.allclose(to_scene, np.eye(4))


def upright_in_scene(dataset: Dataset) -> Array:
    """The rotation [4, 4] that stands results up once they are in the scene's coordinates."""
    if is_capture(dataset):
        return np.eye(4)  # a capture's results belong on their source, however its cameras were held
    return upright_rotation([view.camera.transformed(dataset.dataset_to_scene) for view in dataset.splits["train"]])

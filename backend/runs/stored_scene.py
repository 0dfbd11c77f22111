"""The scene that a run was trained as, which it must keep when it trains further."""

import numpy as np

from ...datasets.dataset import Dataset
from ...datasets.orientation import upright_in_scene
from ...datasets.splits import with_images
from ..core.scene_space import Contraction, Ndc, SceneSpace, vector_from
from ..data.image_evidence import KEY_TOLERANCE, find_key_colour
from ..data.scene_description import SAMPLED_IMAGES, Background, SceneDescription, Space, spread_sample
from ..io.images import read_view
from .run import RunConfig

SPACES: dict[type, Space] = {Ndc: "forward-facing", Contraction: "unbounded"}  # by the kind of warp


def stored_scene(config: RunConfig, dataset: Dataset) -> SceneDescription:
    """An imported or older run has no description, so one is derived from its scene space. Such a run had no matte."""
    if config.scene:
        return config.scene
    space, background = config.space, _background(config.space, dataset)
    # This up keeps new results turned as the run's earlier ones are.
    up = np.linalg.solve(dataset.dataset_to_scene[:3, :3], upright_in_scene(dataset)[2, :3])
    key_colour = space.background if background == "colour" else None
    return SceneDescription(
        SPACES.get(type(space.warp), "bounded"), background, vector_from(up / np.linalg.norm(up)), key_colour
    )


def _background(space: SceneSpace, dataset: Dataset) -> Background:
    """The stored colour is white for alpha, whole bytes for a flat colour, and otherwise the photos' mean."""
    levels = 255 * np.array(space.background)
    if space.opaque or np.abs(levels - levels.round()).max() > 1e-4:
        return "scene"
    if levels.min() < 255:
        return "colour"
    # White is also a common flat colour, and is all that `paper` stores. Only the images tell these apart.
    images = [read_view(view, 1) for view in spread_sample(with_images(dataset.splits["train"]), SAMPLED_IMAGES)]
    if not all(image[..., 3].all() for image in images):
        return "transparent"
    key_colour = find_key_colour(images)
    return "colour" if key_colour and 255 * min(key_colour) >= 255 - KEY_TOLERANCE else "scene"

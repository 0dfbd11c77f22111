"""What each preset is made of. The trainer and the renderer get their field from here, and never know its class."""

from dataclasses import replace

import numpy as np
import torch

from ...datasets.camera_layout import without_strays
from ...datasets.cameras import Camera, focus_point
from ...datasets.dataset import Dataset, View
from ...datasets.errors import Hint, UserError
from ..config.grid import GridConfig
from ..config.splats import SplatConfig
from ..config.train import TrainSettings
from ..core.scene_space import SceneSpace
from ..core.state import State
from ..data.scene_bounds import estimate_scene
from ..data.scene_description import SceneDescription, released_code_uses_ndc
from ..data.training_images import TrainingImages
from ..runtime.devices import Hardware
from .base import Field
from .grid.field import GridField
from .memory_plan import MemoryPlan
from .nerf.field import NerfField
from .nerf.model import CoarseAndFine
from .nerf.recipes import PROPOSAL_CPU, PROPOSAL_GPU, RELEASED, Recipe
from .splats.field import SplatField

MAX_USEFUL_SIDE_CPU, MAX_USEFUL_SIDE_GPU = 2048, 4096  # of an image, in pixels, for `fast` and `splats`
MAX_SIDE_OVER_MEDIAN = 4


def useful_downscales(settings: TrainSettings, views: list[View], hardware: Hardware) -> list[int]:
    """Return each view's downscale. It is raised for an image with more detail than the grid can hold.

    The grid's voxels follow the typical image, so an image that is far larger than the rest would only take their rays.
    """
    sides = np.array([max(view.camera.width, view.camera.height) for view in views]) / settings.downscale
    limit = min(
        MAX_USEFUL_SIDE_GPU if hardware.is_gpu else MAX_USEFUL_SIDE_CPU, MAX_SIDE_OVER_MEDIAN * np.median(sides)
    )
    halvings = np.ceil(np.log2(sides / limit)).clip(0) * (not settings.has_networks)
    return (settings.downscale * 2 ** halvings.astype(int)).tolist()


def downscale_to_fit(settings: TrainSettings, views: list[View], downscales: list[int], plan: MemoryPlan) -> int:
    """Return the factor on `downscales` that fits the images in memory. `paper`'s results must not depend on it."""
    pixels = sum(view.camera.width * view.camera.height / each**2 for view, each in zip(views, downscales, strict=True))
    return 1 if settings.preset == "paper" else plan.image_downscale(pixels)


def keep_within(plan: MemoryPlan, field: Field, settings: TrainSettings) -> None:
    """Lower a new or restored field's sizes to the plan's, before it trains. Nothing that it has learnt is dropped."""
    if isinstance(field, SplatField):
        field.keep_within(plan, settings.max_splats)
    elif isinstance(field, GridField | NerfField):
        field.keep_within(plan)


def create_field(
    settings: TrainSettings,
    grid_config: GridConfig,
    dataset: Dataset,
    description: SceneDescription,
    images: TrainingImages,
    hardware: Hardware,
    generator: torch.Generator,
) -> Field:
    """Choose the scene space, and create an untrained field in it."""
    recipe, mixed_precision = recipe_for(settings, dataset, hardware), uses_mixed_precision(settings, hardware)
    if settings.preset == "paper":
        grid, space = None, released_space(settings, dataset, images.cameras, hardware)
        bounds = np.array(space.frustum_bounds(images.cameras, hardware.device))
    else:
        scene = estimate_scene(settings, dataset, description, images)
        grid = GridField.create(scene, grid_config, hardware, mixed_precision, generator)
        if settings.preset == "fast":
            return grid
        if settings.preset == "splats":
            return SplatField.create(grid, scene, SplatConfig(), settings.max_splats)
        space, bounds = grid.space, np.array([grid.space.low, grid.space.high])
    model = CoarseAndFine(replace(recipe, max_coordinate=float(np.abs(bounds).max())), mixed_precision, generator)
    return NerfField(space, hardware, model, grid)


def restore_field(
    settings: TrainSettings, grid_config: GridConfig, space: SceneSpace, state: State, hardware: Hardware
) -> Field:
    if settings.preset == "splats":
        return SplatField.restore(
            state,
            space,
            grid_config,
            SplatConfig(),
            settings.max_splats,
            hardware,
            uses_mixed_precision(settings, hardware),
        )
    kind = GridField if settings.preset == "fast" else NerfField
    field = kind.restore(state, space, grid_config, hardware, uses_mixed_precision(settings, hardware))
    field.load_sampler_state(state)
    return field


def recipe_for(settings: TrainSettings, dataset: Dataset, hardware: Hardware) -> Recipe:
    """Return the preset's recipe for the MLPs, with the user's changes."""
    with_proposal = PROPOSAL_GPU if hardware.is_gpu else PROPOSAL_CPU
    changes = {name: value for name, value in settings.method_changes().items() if name != "ndc"}
    recipe = replace(RELEASED[dataset.family] if settings.preset == "paper" else with_proposal, **changes)
    ndc = released_code_uses_ndc(settings, dataset)
    if recipe.disparity_sampling and (ndc or recipe.has_proposal_grid or dataset.bounds[0] <= 0):
        raise UserError(
            "Disparity sampling needs the preset paper and a near bound above 0.", Hint("For LLFF, add {ndc False}.")
        )
    return recipe


def released_space(settings: TrainSettings, dataset: Dataset, cameras: list[Camera], hardware: Hardware) -> SceneSpace:
    """Keep the dataset's own coordinates, as the released code does. Its positional encoding depends on their scale."""
    if released_code_uses_ndc(settings, dataset):
        return SceneSpace().with_ndc(cameras, hardware.device)
    if dataset.format in ("colmap", "instant-ngp", "nerfstudio"):
        # These formats have any scale. The released near and far, 2 and 6, are for cameras at a distance of 4.
        cameras = without_strays(cameras)
        focus = focus_point(cameras)
        distances = [float(np.linalg.norm(camera.position - focus)) for camera in cameras]
        return SceneSpace(near=0.5 * min(distances), far=1.5 * max(distances))
    return SceneSpace(near=dataset.bounds[0], far=dataset.bounds[1])


def uses_mixed_precision(settings: TrainSettings, hardware: Hardware) -> bool:
    if settings.precision == "auto":
        return settings.preset != "paper" and hardware.has_bfloat16
    return settings.precision == "mixed"

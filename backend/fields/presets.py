"""What each preset is made of. Nothing else knows which field it holds."""

from dataclasses import replace

import numpy as np
import torch

from ...datasets.cameras import Camera, focus_point
from ...datasets.dataset import Dataset, View
from ...datasets.errors import UserError
from ..config.train import TrainSettings
from ..core.field import Field, State
from ..core.scene_space import SceneSpace
from ..data.pixel_samplers import ErrorSampler, Sampler, UniformSampler
from ..data.scene_bounds import survey
from ..data.training_images import TILE, TrainingImages
from ..data.visual_hull import FINAL_CELLS, cube_side
from ..runtime.devices import Hardware
from .grid.field import GridField
from .grid.schedule import Schedule
from .nerf.field import NerfField
from .nerf.model import CoarseAndFine
from .nerf.recipes import GUIDED_CPU, GUIDED_GPU, RELEASED, Recipe

LONGEST_SIDES = {"cpu": 2048, "cuda": 4096}  # pixels


def useful_downscale(settings: TrainSettings, views: list[View], hardware: Hardware) -> int:
    """Photos have more pixels than the largest grid has cells, which would only cost memory and time."""
    downscale, longest = settings.downscale, min(max(view.camera.width, view.camera.height) for view in views)
    while settings.preset == "fast" and longest > downscale * LONGEST_SIDES[hardware.device.type]:
        downscale *= 2
    return downscale


def create_field(
    settings: TrainSettings, dataset: Dataset, views: TrainingImages, hardware: Hardware, generator: torch.Generator
) -> tuple[Field, SceneSpace]:
    """An untrained field and its space. `views` are in the dataset's frame."""
    recipe, mixed, grid = recipe_for(settings, dataset, hardware), is_mixed(settings, hardware), None
    if settings.preset == "paper":
        space = released_space(recipe, dataset, views.cameras, hardware)
    else:
        scene = survey(settings, dataset, views)
        space, recipe = scene.space, replace(recipe, ndc=scene.space.ndc is not None)
        schedule = Schedule(scene.footprint, scene.outline_area, scene.has_hull, pixels=views.subject_pixels)
        grid = GridField.create(scene.start, space.unbounded, schedule, hardware, mixed, generator)
        if scene.solidity:
            grid.solidify(scene.solidity)
        if settings.preset == "fast":
            return grid, space
    extent = space.extent_of(views.cameras, hardware.device) if grid is None else (space.low, space.high)
    reach = float(np.abs(extent).max())
    model = CoarseAndFine(replace(recipe, reach=reach), mixed, generator)
    return NerfField(model, grid, hardware), space


def restore_field(settings: TrainSettings, state: State, hardware: Hardware) -> Field:
    kind = GridField if settings.preset == "fast" else NerfField
    return kind.restore(state, hardware, is_mixed(settings, hardware))


def create_sampler(field: Field, views: TrainingImages, space: SceneSpace, state: State) -> Sampler:
    views = replace(views, cameras=[space.place(camera) for camera in views.cameras])
    if isinstance(field, NerfField) and field.recipe.rays_from != "error":
        return UniformSampler(views, space, field.recipe.rays_from == "one-image", field.recipe.crop_steps)
    coherent = isinstance(field, GridField)
    if space.ndc or space.unbounded:  # the space reaches to infinity, so even an opaque image's alpha is true
        return ErrorSampler(replace(views, has_alpha=True), space, None, coherent, state)
    hull_cell = cube_side(space.low, space.high) / FINAL_CELLS
    return ErrorSampler(views, space, TILE + hull_cell / views.footprint_at(np.zeros(3)), coherent, state)


def recipe_for(settings: TrainSettings, dataset: Dataset, hardware: Hardware) -> Recipe:
    recipe = released = RELEASED[dataset.family]
    if settings.preset != "paper":
        recipe = replace(GUIDED_GPU if hardware.arch == "cuda" else GUIDED_CPU, ndc=released.ndc)
    recipe = replace(recipe, **settings.method_changes())
    if recipe.ndc and not released.ndc:
        raise UserError("Normalised device coordinates need a forward-facing LLFF dataset. Leave --ndc out.")
    if recipe.disparity_sampling and (recipe.ndc or recipe.guided or dataset.bounds[0] <= 0):
        raise UserError("Disparity sampling needs --preset paper and a near bound above 0. For LLFF, add --ndc False.")
    return recipe


def released_space(recipe: Recipe, dataset: Dataset, cameras: list[Camera], hardware: Hardware) -> SceneSpace:
    """The dataset's own coordinates and bounds, since the encoding is not scale-invariant."""
    if recipe.ndc:
        return SceneSpace().facing_forward(cameras, hardware.device)
    if dataset.format in ("colmap", "instant-ngp", "nerfstudio"):  # at any scale, so 2 and 6 are taken in proportion
        focus = focus_point(cameras)
        distances = [float(np.linalg.norm(camera.position - focus)) for camera in cameras]
        return SceneSpace(near=0.5 * min(distances), far=1.5 * max(distances))
    return SceneSpace(near=dataset.bounds[0], far=dataset.bounds[1])


def is_mixed(settings: TrainSettings, hardware: Hardware) -> bool:
    if settings.precision == "auto":
        return settings.preset != "paper" and hardware.has_bfloat16
    return settings.precision == "mixed"

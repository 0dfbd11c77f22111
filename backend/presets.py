"""What each preset is made of. Nothing else knows which field it holds."""

import numpy as np
import torch

from .batches import ErrorSampler, OneImageSampler, Sampler
from .devices import Hardware
from .field import Field, State
from .grid.field import GridField
from .grid.schedule import Schedule
from .hull import FINAL_CELLS, carve_hull
from .nerf.field import NerfField
from .nerf.model import CoarseAndFine
from .nerf.recipes import GUIDED_CPU, GUIDED_GPU, PAPER, Recipe
from .settings import TrainSettings
from .space import RELEASED_SYNTHETIC, SceneSpace
from .training_set import TILE, TrainingSet


def create_field(
    settings: TrainSettings, views: TrainingSet, hardware: Hardware, generator: torch.Generator
) -> tuple[Field, SceneSpace]:
    """An untrained field and its space. `views` are in the dataset's frame."""
    mixed = _is_mixed(settings, hardware)
    if settings.preset == "paper":
        return NerfField(CoarseAndFine(PAPER, mixed, generator), None, hardware), RELEASED_SYNTHETIC
    hull = carve_hull(views)
    space = SceneSpace.around(hull.low, hull.high)
    footprint = views.footprint_at(np.array(space.centre)) * space.scale
    outline_area = float(views.covered.sum()) / len(views.cameras) * (TILE * footprint) ** 2
    hull = hull.transformed(space.dataset_to_field)
    grid = GridField.create(hull, Schedule(footprint, outline_area), hardware, mixed, generator)
    if settings.preset == "fast":
        return grid, space
    return NerfField(CoarseAndFine(_recipe(settings, hardware), mixed, generator), grid, hardware), space


def restore_field(settings: TrainSettings, state: State, hardware: Hardware) -> Field:
    if settings.preset == "fast":
        return GridField.restore(state, hardware, _is_mixed(settings, hardware))
    return NerfField.restore(state, _recipe(settings, hardware), hardware, _is_mixed(settings, hardware))


def create_sampler(settings: TrainSettings, views: TrainingSet, space: SceneSpace, state: State) -> Sampler:
    views = views.transformed(space.dataset_to_field)
    if settings.preset == "paper":
        return OneImageSampler(views, space)
    hull_cell = float(np.cbrt(np.prod(np.subtract(space.high, space.low)))) / FINAL_CELLS
    return ErrorSampler(views, space, TILE + hull_cell / views.footprint_at(np.zeros(3)), state)


def _recipe(settings: TrainSettings, hardware: Hardware) -> Recipe:
    if settings.preset == "paper":
        return PAPER
    return GUIDED_GPU if hardware.arch == "cuda" else GUIDED_CPU


def _is_mixed(settings: TrainSettings, hardware: Hardware) -> bool:
    if settings.precision == "auto":
        return settings.preset != "paper" and hardware.has_bfloat16
    return settings.precision == "mixed"

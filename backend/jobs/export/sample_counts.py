"""Fewer samples on the rays that export casts through a `paper` field, whose 192 samples a ray would take minutes."""

from copy import copy
from dataclasses import replace

from ...fields.nerf.field import NerfField
from ...fields.ray_field import RayField


def samples_whole_rays(field: RayField) -> bool:
    """Return whether the field runs its networks all along a ray, as no proposal grid tells it where to look."""
    return isinstance(field, NerfField) and not field.recipe.has_proposal_grid


def with_samples(field: RayField, count: int) -> RayField:
    """Return a field with the same weights and `count` samples in each pass. Fields that are quick are left alone."""
    if not isinstance(field, NerfField) or not samples_whole_rays(field):
        return field
    reduced = copy(field)
    reduced.model = copy(field.model)
    reduced.recipe = reduced.model.recipe = replace(
        field.recipe,
        coarse_samples=count if field.recipe.fine_samples else 2 * count,
        fine_samples=count if field.recipe.fine_samples else 0,
        disparity_sampling=False,  # the rays that colour a vertex start at t = 0
    )
    return reduced

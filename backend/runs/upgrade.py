"""Upgrading what older versions stored to today's run format. No other code knows about the older formats.

A run is upgraded in memory as it is opened. Its files change only when it trains further.
"""

import json
import re
from typing import Any

import numpy as np
import torch

from ..core.scene_space import NO_FAR_BOUND
from ..core.state import State, prefixed, state_from_numbers
from ..fields.grid.bitsets import bitset_from
from ..fields.grid.compression import compress

FORMAT_VERSION = 3

# Format 2 stored these by position. Format 1, and early runs of format 2, have only the first of the schedule's.
SCHEDULE_2 = (
    *("pixel_size", "silhouette_area", "has_hull", "rays_trained", "ray_surplus", "steps_since_prune", "rays_at_prune"),
    *("progress_at_prune", "rays_at_refinement", "progress_at_refinement", "subject_pixels", "useful_ray_fraction"),
    *("previous_voxel_size", "previous_error", "error_exponent"),
)
MARCH_2 = "step_size", "min_weight", "min_transmittance", "density_scale"
# The new names of the dot-separated parts of tensors' names, and of the recipe's keys.
TENSOR_NAMES_3 = {
    **{"volume": "grid", "shader": "colour_mlp", "guide": "proposal_grid", "guide_field": "proposal_field"},
    **{"cells": "voxels", "low_and_cell": "low_and_voxel_size", "coarseness": "levels", "usage": "accumulated_weight"},
    **{"health": "monitor", "sampler": "field.sampler"},
}
RECIPE_KEYS_3 = {"guided": "has_proposal_grid", "guide_share": "proposal_fraction", "reach": "max_coordinate"}


def upgrade(version: int, config: dict[str, Any] | None = None, tensors: State | None = None) -> None:
    """Bring the content of a config.json, or the tensors of a checkpoint file, from `version` up to date, in place."""
    for upgrade_config, upgrade_tensors in _STEPS[version - 1 :]:
        if config is not None:
            upgrade_config(config)
        if tensors is not None:
            upgrade_tensors(tensors)


def pop_version(tensors: State, run_id: str | None) -> int:
    """Take the format's version out of a checkpoint file's tensors. Before format 3 it was told by having a run id."""
    return int(tensors.pop("version", 1 if run_id is None else 2))


def _config_1_to_2(config: dict[str, Any]) -> None:
    if config["space"].get("ndc") is not None:  # the far bound was given after the warp, and now comes before it
        config["space"]["far"] = NO_FAR_BOUND


def _tensors_1_to_2(tensors: State) -> None:
    for at in _prefixes(tensors, "occupied"):  # the occupancy was a dense array of bits
        shape = tensors.pop(f"{at}shape").tolist()
        occupied = np.unpackbits(tensors.pop(f"{at}occupied").numpy(), count=int(np.prod(shape))).view(bool)
        bitset = bitset_from(torch.from_numpy(occupied.reshape(shape)))
        tensors[f"{at}blocks"], tensors[f"{at}cells"] = torch.tensor(bitset.shape, device="cpu"), compress(bitset)
    for at in _prefixes(tensors, "volume.features"):  # a resumable grid kept the features' moment as a 16th column
        features = tensors[f"{at}volume.features"]
        if features.shape[1] == 16:
            tensors[f"{at}volume.features"], tensors[f"{at}volume.feature_moments"] = features[:, :15], features[:, 15]
    for at in _prefixes(tensors, "schedule"):
        tensors[f"{at}stride"] = torch.tensor([0.8, 4e-3, 1e-2], dtype=torch.float64, device="cpu")
        # The accumulated weights were not stored, so no ray counts towards the next pruning.
        schedule = tensors[f"{at}schedule"] = tensors[f"{at}schedule"].clone()
        schedule[SCHEDULE_2.index("rays_at_prune")] = schedule[SCHEDULE_2.index("rays_trained")]
        for part in ("weight", "bias"):  # the MLP's output layer was padded
            tensors[f"{at}shader.layers.2.{part}"] = tensors[f"{at}shader.layers.2.{part}"][:3]


def _config_2_to_3(config: dict[str, Any]) -> None:
    """Format 2 did not store the grid's hyperparameters, so such a run trains on with the default ones."""
    space = config["space"]
    focal, z_extent, unbounded = space.pop("ndc", None), space.pop("ndc_depth", 2.0), space.pop("unbounded", False)
    if focal is not None:
        space["warp"] = {"kind": "ndc", "focal": focal, "z_extent": z_extent}
    elif unbounded:
        space["warp"] = {"kind": "contraction"}


def _tensors_2_to_3(tensors: State) -> None:
    for at in _prefixes(tensors, "schedule"):
        schedule = dict(zip(SCHEDULE_2, tensors.pop(f"{at}schedule").tolist(), strict=False))
        march = dict(zip(MARCH_2, tensors.pop(f"{at}stride").tolist(), strict=False))
        schedule.setdefault("subject_pixels", 1e18)  # so large that the run is never taken to overfit
        tensors |= prefixed(f"{at}schedule", state_from_numbers(schedule))
        tensors |= prefixed(f"{at}march", state_from_numbers(march))
    for at in _prefixes(tensors, "recipe"):
        recipe = json.loads(tensors[f"{at}recipe"].numpy().tobytes())
        renamed = json.dumps({RECIPE_KEYS_3.get(key, key): value for key, value in recipe.items()})
        tensors[f"{at}recipe"] = torch.tensor(list(renamed.encode()), dtype=torch.uint8, device="cpu")
    for name in list(tensors):
        tensors[re.sub(r"[^.]+", lambda part: TENSOR_NAMES_3.get(part[0], part[0]), name)] = tensors.pop(name)


def _prefixes(tensors: State, ending: str) -> list[str]:
    """Return what stands before `ending` in each name that ends so. A grid can be nested in several places."""
    return [name.removesuffix(ending) for name in tensors if name == ending or name.endswith(f".{ending}")]


_STEPS = (_config_1_to_2, _tensors_1_to_2), (_config_2_to_3, _tensors_2_to_3)

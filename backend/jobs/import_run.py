"""The `import` job: make an ordinary run from a config and a checkpoint of nerf-pytorch."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from ...datasets.dataset import Dataset
from ...datasets.errors import Hint, UserError
from ..config.train import ImportSettings, TrainSettings
from ..fields.nerf import nerf_pytorch
from ..fields.nerf.baking import bake_proposal_grid
from ..fields.nerf.field import NerfField
from ..fields.nerf.model import CoarseAndFine
from ..fields.presets import recipe_for, released_space, uses_mixed_precision
from ..io.dataset_loader import read_dataset
from ..runs.run import Run, RunConfig, TrainingPosition, lock_run_folder
from ..runtime.devices import select_hardware
from ..runtime.events import Job, Notice

PROPOSAL_SAMPLES = 16, 24  # the coarse and fine samples of a ray, for a run that is imported as `nerf`


def import_run(config_path: Path, out: Path, settings: ImportSettings, overwrite: bool = False) -> Job[dict[str, Any]]:
    with lock_run_folder(out, overwrite):
        return (yield from _import_into_locked_folder(config_path, out, settings))


def _import_into_locked_folder(config_path: Path, out: Path, settings: ImportSettings) -> Job[dict[str, Any]]:
    config = nerf_pytorch.read_config(config_path)
    folder = settings.dataset or Path(config["datadir"])
    if not folder.is_dir():
        raise UserError(f"The dataset of {config_path} is not at {folder}.", Hint("Give its place with {dataset}."))
    if (scene := folder / "train" / config["shape"]).is_dir():  # DeepVoxels keeps its four scenes in one folder
        folder = scene
    dataset = read_dataset(folder)
    if dataset.family != nerf_pytorch.FAMILIES[config["dataset_type"]]:
        raise UserError(f"{config_path} is for {config['dataset_type']} data, but {folder} is {dataset.family}.")
    path = settings.checkpoint or nerf_pytorch.latest_checkpoint(config_path, config)
    checkpoint = nerf_pytorch.Checkpoint.read(path) if path else None
    if checkpoint is None and settings.preset == "nerf":
        raise UserError(
            f"No checkpoint was found for {config_path}, and nerf needs one.", Hint("Give it with {checkpoint}.")
        )

    hardware = select_hardware(settings.device)
    method, downscale = nerf_pytorch.method_from_config(config), _downscale_from_config(config, dataset, folder)
    training = TrainSettings("paper", steps=nerf_pytorch.STEPS, downscale=downscale, method=method)
    # nerf-pytorch uses torch's default epsilon for Adam, and casts rays through integer pixel coordinates.
    recipe = replace(recipe_for(training, dataset, hardware), white_background=config["white_bkgd"], epsilon=1e-8)
    cameras = [view.camera.downscaled(downscale) for view in dataset.splits["train"]]
    space = replace(released_space(training, dataset, cameras, hardware), pixel_shift=0.5)
    if settings.preset == "nerf":
        coarse, fine = PROPOSAL_SAMPLES
        recipe = replace(recipe, has_proposal_grid=True, disparity_sampling=False, coarse_samples=coarse)
        recipe = (
            replace(recipe, fine_samples=fine) if recipe.fine_samples else replace(recipe, coarse_samples=coarse + fine)
        )
        training = replace(training, preset="nerf")
    field = NerfField(
        space,
        hardware,
        CoarseAndFine(recipe, uses_mixed_precision(training, hardware), torch.Generator(hardware.device)),
        None,
    )
    if checkpoint:
        try:
            field.model.load_state_dict(checkpoint.weights)
            field.optimiser.load(field.optimiser.state() | checkpoint.adam)
        except RuntimeError as error:
            raise UserError(
                f"{path} has other networks than {config_path} describes.", "Give its own config."
            ) from error
    yield Notice(f"Importing {path} on {hardware.description}" if path else "No checkpoint found: the run is untrained")
    if recipe.has_proposal_grid:
        field.proposal = yield from bake_proposal_grid(field.model, space, hardware.device)

    step = checkpoint.step if checkpoint else 0
    run = Run.create(out, RunConfig(folder.resolve(), training, space), dataset)
    run.write_checkpoint(field, {}, TrainingPosition(step, 0.0, min(step / nerf_pytorch.STEPS, 1.0), 0.0))
    return {"run": out, "preset": training.preset, "steps": step}


def _downscale_from_config(config: dict[str, Any], dataset: Dataset, folder: Path) -> int:
    """Return the downscale that gives the size of image that the config trains on."""
    if dataset.family != "llff":
        return 2 if config["half_res"] and dataset.family == "synthetic" else 1
    if config["factor"] % dataset.reduction:
        raise UserError(
            f"The config has factor {config['factor']}, but {folder} is read at 1/{dataset.reduction} size.",
            f"Use a multiple of {dataset.reduction}.",
        )
    return int(config["factor"] // dataset.reduction)

"""The `train` job: from a dataset and settings, or from a checkpoint, to a trained run."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from ..datasets.dataset import Dataset, View
from ..datasets.errors import UserError
from ..datasets.llff import RELEASED_REDUCTION
from .budget import Budget
from .devices import select_hardware
from .events import Job, Notice
from .field import State, section
from .messages import Train
from .method import ABLATIONS
from .presets import create_field, create_sampler, restore_field
from .reading import read_dataset
from .runs import FIELD, RESUME, Run, RunConfig
from .settings import DEFAULT_SECONDS, PAPER_STEPS, TrainSettings
from .trainer import Attend, Trainer
from .training_set import load_training_set


def train(
    request: Train,
    stop_requested: Callable[[], bool] = lambda: False,
    started: float | None = None,
    attend: Attend = lambda run, field: 0.0,
) -> Job[dict[str, Any]]:
    """`started` is when, on the monotonic clock, the user began to wait."""
    started = time.monotonic() if started is None else started
    earlier = _earlier_run(request)
    dataset = read_dataset(request.dataset)
    settings = _resumed_settings(earlier, request.settings) if earlier else _with_defaults(request.settings, dataset)
    state = _checkpoint(earlier)
    budget = _resumed_budget(settings, state, started) if state else Budget(settings, started)
    summary = {"run": request.out, "preset": settings.preset}
    if budget.progress() >= 1:
        yield Notice(f"{request.out} has had its whole budget. Give a larger --seconds or --steps to train further.")
        return summary | {"steps": budget.step, "seconds": budget.seconds, "psnr": None, "finished": True}

    if earlier:
        earlier.require_own(dataset, request.dataset)
    hardware = select_hardware(settings.device)
    yield Notice(f"Training {settings.preset} on {hardware.description}")
    views = yield from load_training_set(_training_views(settings, dataset), settings.downscale, hardware.device)
    if stop_requested():
        yield Notice(f"Stopped before training began. {request.out} is as it was.")
        return {}
    if earlier and state:
        model = restore_field(settings, section("field", state), hardware)
        run = Run(request.out, RunConfig(request.dataset.resolve(), settings, earlier.config.space))
        run.write_config()
    else:
        model, space = create_field(
            settings, dataset, views, hardware, torch.Generator(hardware.device).manual_seed(settings.seed)
        )
        run = Run.create(request.out, RunConfig(request.dataset.resolve(), settings, space), dataset)
    trainer = Trainer(
        run, model, create_sampler(model, views, run.config.space, section("sampler", state)), budget, hardware
    )
    del state
    first_step = budget.step
    progress = yield from trainer.train(stop_requested, attend)
    if progress < 1:
        yield Notice(f"Stopped at {progress:.0%} and saved. Add --resume to carry on.")
    elif settings.seconds and budget.step == first_step + 1:
        yield Notice(f"Loading took all of the {settings.seconds:g} s, so the field is untrained. Allow more seconds.")
    return summary | {"steps": budget.step, "seconds": budget.seconds, "psnr": trainer.psnr, "finished": progress == 1}


def _earlier_run(request: Train) -> Run | None:
    """The run to resume, if any. Refuses a folder that may not be written."""
    if request.resume and request.overwrite:
        raise UserError("Both --resume and --overwrite are set. Give only one of them.")
    if request.resume:
        return Run.open(request.out)
    if Run.exists(request.out) and not request.overwrite:
        raise UserError(f"{request.out} already holds a run. Add --resume to carry on, or --overwrite to replace it.")
    Run.require_writable(request.out, request.overwrite)
    return None


def _checkpoint(run: Run | None) -> State:
    """Empty if there is nothing to resume from and nothing to lose."""
    if run is None or not any((run.folder / name).exists() for name in (FIELD, RESUME)):
        return {}
    if not (run.folder / RESUME).exists():
        raise UserError(f"{run.folder} has no {RESUME}, so it cannot train further. Train into a new folder.")
    return run.read_state(RESUME)


def _with_defaults(settings: TrainSettings, dataset: Dataset) -> TrainSettings:
    if settings.preset == "paper" and dataset.family == "llff" and settings.downscale == 1:
        settings = replace(settings, downscale=max(1, RELEASED_REDUCTION // dataset.reduction))
    if settings.seconds or settings.steps:
        return settings
    if settings.preset == "paper":
        return replace(settings, steps=PAPER_STEPS[dataset.family])
    return replace(settings, seconds=DEFAULT_SECONDS[settings.preset])


def _training_views(settings: TrainSettings, dataset: Dataset) -> list[View]:
    """An ablation with fewer images takes them evenly from the list."""
    views = dataset.splits["train"]
    count = min(len(views), (settings.ablation and ABLATIONS[settings.ablation].views) or len(views))
    return [views[number * len(views) // count] for number in range(count)]


def _resumed_settings(run: Run, asked: TrainSettings) -> TrainSettings:
    """The run's own settings, but for a device, precision or total length that is now asked for."""
    own, defaults = run.config.settings, TrainSettings()
    for name in ("preset", "downscale", "seed", "ablation", "method"):
        if getattr(asked, name) not in (getattr(own, name), getattr(defaults, name)):
            raise UserError(
                f"{run.folder} was trained with {name} {getattr(own, name)}. Leave --{name} out to resume it."
            )
    length = asked if asked.seconds or asked.steps else own
    precision = own.precision if asked.precision == "auto" else asked.precision
    device = "cpu" if (own.device, asked.device) == ("cpu", "auto") else asked.device
    return replace(own, device=device, precision=precision, seconds=length.seconds, steps=length.steps)


def _resumed_budget(settings: TrainSettings, state: State, started: float) -> Budget:
    step, spent, progress, total_seconds = state["position"].tolist()
    if settings.seconds and settings.seconds != total_seconds:
        progress = min(spent / settings.seconds, 1.0)
    return Budget(settings, started - spent, int(step), progress)

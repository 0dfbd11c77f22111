"""The `train` job: from a dataset and settings, or from a checkpoint, to a trained run."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch

from ...datasets.dataset import Dataset, View
from ...datasets.errors import UserError
from ...datasets.llff import RELEASED_REDUCTION
from ..config.nerf_method import ABLATIONS
from ..config.train import DEFAULT_SECONDS, PAPER_STEPS, TrainSettings
from ..core.field import State, section
from ..data.training_images import load_training_images
from ..fields.nerf.parallel import assist, lead
from ..fields.presets import create_field, create_sampler, useful_downscale
from ..io.dataset_loader import read_as_trained, read_dataset
from ..protocol.requests import Train
from ..protocol.results import Trained
from ..runs.run import FIELD, RESUME, Run, RunConfig, TrainingPosition, claimed
from ..runtime.devices import select_hardware
from ..runtime.events import Job, Notice
from ..runtime.process_group import SINGLE_PROCESS, ProcessGroup
from .monitoring import CollapseMonitor, HeldOutRays
from .time_budget import Budget
from .trainer import StepCallback, Trainer


def train(
    request: Train,
    stop_requested: Callable[[], bool] = lambda: False,
    started: float | None = None,
    on_step: StepCallback = lambda run, field: 0.0,
    scoring: bool = False,
    group: ProcessGroup = SINGLE_PROCESS,
) -> Job[Trained | None]:
    """`started` is when, on the monotonic clock, the user began to wait. None means stopped, with nothing saved.

    With `scoring`, the events and the result have a `held_out_psnr`, if the dataset has held-out views.
    """
    started, trained = time.monotonic() if started is None else started, None
    if request.resume and request.overwrite:
        raise UserError("Both --resume and --overwrite are set. Give only one of them.")
    if group.is_main:
        if request.resume and not request.out.is_dir():
            raise UserError(
                f"{request.out} is not a run, so there is nothing to resume. Leave --resume out to begin one."
            )
        with claimed(request.out, request.resume or request.overwrite) as occupied:
            if request.resume and not occupied:  # as a process leaves it that is killed while it loads
                yield Notice(f"{request.out} holds no run yet, so training begins from the start.")
            earlier = Run.open(request.out) if request.resume and occupied else None
            trained = yield from _train(request, earlier, stop_requested, started, on_step, scoring, group)
        group.gather(None)
    else:
        assist(group)
    if trained := group.gather(trained)[0]:
        trained["run"] = request.out  # JSON has made it a string
    return trained


def _train(
    request: Train,
    earlier: Run | None,
    stop_requested: Callable[[], bool],
    started: float,
    on_step: StepCallback,
    scoring: bool,
    group: ProcessGroup,
) -> Job[Trained | None]:
    settings = _resumed_settings(earlier, request.settings) if earlier else request.settings
    if settings.preset == "fast" and group.size > 1:
        raise UserError("fast trains on one device. Give each process a dataset with `suite`, or use --preset nerf.")
    if earlier and not any((request.out / name).exists() for name in (FIELD, RESUME)):
        earlier = None  # format 1 wrote the config before the first checkpoint: only its settings carry on
    position = earlier.read_position() if earlier else TrainingPosition(0, 0.0, 0.0, 0.0)
    if earlier:
        dataset = read_as_trained(request.dataset, len(earlier.read_cameras().splits["train"]))
        earlier.require_own(dataset, request.dataset)
    else:
        dataset = read_dataset(request.dataset, settings.train_on_all)
        settings = _with_defaults(settings, dataset)
    yield from map(Notice, dataset.notes)
    budget = _budget(settings, position, started)
    summary = partial(Trained, run=request.out, preset=settings.preset, saved=True)
    if earlier and budget.progress() >= 1:
        earlier.read_state(FIELD)  # a run is called finished only if its field is whole
        yield Notice(f"{request.out} has had its whole budget. Give a larger --seconds or --steps to train further.")
        return summary(steps=position.step, seconds=position.seconds, finished=True, psnr=None, held_out_psnr=None)

    hardware = select_hardware(settings.device)
    others = f", in each of {group.size} processes" if group.size > 1 else ""
    yield Notice(f"Training {settings.preset} on {hardware.description}{others}")
    restored = earlier.read_training(hardware) if earlier else None
    chosen = _training_views(settings, dataset)
    if (downscale := useful_downscale(settings, chosen, hardware)) != settings.downscale:
        yield Notice(
            f"The images are finer than this device's grid can be, so it trains on 1/{downscale} of their size."
        )
    views = yield from load_training_images(chosen, downscale, hardware.device)
    if stop_requested():
        yield Notice(f"Stopped before training began. {request.out} is as it was.")
        return None
    state: State = {}
    if earlier and restored:
        model, state = restored
        run = Run(request.out, replace(earlier.config, dataset=request.dataset.resolve(), settings=settings))
    else:
        generator = torch.Generator(hardware.device).manual_seed(settings.seed % 2**64)
        model, space = create_field(settings, dataset, views, hardware, generator)
        run = Run.begin(request.out, RunConfig(request.dataset.resolve(), settings, space), dataset)
    if group.size > 1:
        lead(model, group)
    sampler = create_sampler(model, views, run.config.space, section("sampler", state))
    trainer = Trainer(run, model, sampler, budget, CollapseMonitor(section("health", state), budget.step), hardware)
    if scoring:
        try:
            trainer.held_out = HeldOutRays.draw(dataset, settings.downscale, run.config.space, hardware.device)
        except UserError as error:
            yield Notice(f"Training without a held-out score. {error}")

    progress = yield from trainer.train(stop_requested, on_step)
    if trainer.saved_step != budget.step:
        yield Notice(f"Stopped without saving, as the field fits nothing just now. {trainer.what_is_kept()}.")
        if run.unsaved:
            return None
    elif progress < 1:
        yield Notice(f"Stopped at {progress:.0%} and saved. Add --resume to carry on.")
    elif settings.seconds and budget.step == 1:
        yield Notice(f"Loading took all of the {settings.seconds:g} s, so the field is untrained. Allow more seconds.")
    elif not trainer.monitor.fits:
        yield Notice("The field has learnt nothing yet. Allow more --seconds or --steps.")
    psnr, held_out = trainer.monitor.psnr, trainer.held_out_psnr
    return summary(
        steps=budget.step,
        seconds=budget.seconds,
        finished=progress == 1,
        psnr=psnr,
        held_out_psnr=held_out,
        saved=trainer.saved_step == budget.step,
    )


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
    """The run's own settings, but for a device, precision, interval or total length that is now asked for."""
    own, defaults = run.config.settings, TrainSettings()
    for name in ("preset", "downscale", "seed", "train_on_all", "space", "centre", "radius", "ablation", "method"):
        if getattr(asked, name) not in (getattr(own, name), getattr(defaults, name)):
            option = "the method's options" if name == "method" else f"--{name.replace('_', '-')}"
            value = own.method.changes() if name == "method" else getattr(own, name)
            raise UserError(f"{run.folder} was trained with {name} {value}. Leave {option} out to resume it.")
    length = asked if asked.seconds or asked.steps else own
    precision = own.precision if asked.precision == "auto" else asked.precision
    device = "cpu" if (own.device, asked.device) == ("cpu", "auto") else asked.device
    interval = (own if asked.checkpoint_seconds == defaults.checkpoint_seconds else asked).checkpoint_seconds
    own = replace(own, device=device, precision=precision, checkpoint_seconds=interval)
    return replace(own, seconds=length.seconds, steps=length.steps)


def _budget(settings: TrainSettings, position: TrainingPosition, started: float) -> Budget:
    progress = position.progress
    if settings.seconds and settings.seconds != position.total_seconds:
        progress = min(position.seconds / settings.seconds, 1.0)
    return Budget(settings, started - position.seconds, position.step, progress)

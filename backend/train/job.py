"""The `train` job: from a dataset and settings, or from a checkpoint, to a trained run."""

import time
from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import Any

import torch

from ...datasets.camera_checks import check_convention
from ...datasets.dataset import Dataset, View, summarise_names
from ...datasets.errors import Hint, Message, UserError
from ...datasets.formats.llff import PAPER_LLFF_FACTOR
from ...datasets.splits import with_images
from ..config.grid import GridConfig
from ..config.nerf_method import ABLATIONS
from ..config.train import DEFAULT_SECONDS, PAPER_STEPS, TrainSettings
from ..core.state import State, section
from ..data.scene_description import SceneDescription, describe_scene
from ..data.surface_points import known_surface_points
from ..data.training_images import TrainingImages, load_training_images
from ..fields.memory_plan import MemoryPlan
from ..fields.nerf.parallel import distribute_steps, serve_steps
from ..fields.presets import create_field, downscale_to_fit, keep_within, useful_downscales
from ..io.dataset_loader import read_dataset
from ..protocol.requests import Train
from ..protocol.results import Trained
from ..runs.own_views import read_own_views
from ..runs.run import FIELD, RESUME, Run, RunConfig, TrainingPosition, lock_run_folder
from ..runs.stored_scene import stored_scene
from ..runtime.devices import Hardware, select_hardware
from ..runtime.errors import TRAIN_MEMORY_HINT, system_error_context
from ..runtime.events import Job, Notice
from ..runtime.memory import GB
from ..runtime.process_group import SINGLE_PROCESS, ProcessGroup
from .monitoring import CollapseMonitor, HeldOutPixels
from .time_budget import Budget
from .trainer import StepCallback, Trainer
from .view_check import ViewCheck

# A resumed run may change these settings. It keeps all the others, and refuses other values for them.
CHANGEABLE_SETTINGS = "seconds", "steps", "device", "precision", "checkpoint_seconds"


def train(
    request: Train,
    stop_requested: Callable[[], bool] = lambda: False,
    started: float | None = None,
    on_step: StepCallback = lambda run, field: 0.0,
    score_held_out: bool = False,
    group: ProcessGroup = SINGLE_PROCESS,
) -> Job[Trained | None]:
    """Train a run. The result is None if training was stopped before anything was saved.

    `started` is when the user began to wait, on the monotonic clock. With `score_held_out`, the events and the result
    have a `held_out_psnr`, if the dataset has held-out views.
    """
    started, trained = time.monotonic() if started is None else started, None
    if request.resume and request.overwrite:
        raise UserError("Both resume and overwrite are set.", Hint("Give only one of {resume} and {overwrite}."))
    if request.grid and request.settings.preset == "paper":
        raise UserError("The preset paper has no grid to configure.", "Leave the GridConfig out.")
    if group.is_main:
        if request.resume and not request.out.is_dir():
            raise UserError(
                f"{request.out} is not a run, so there is nothing to resume.", Hint("Leave {resume} out to begin one.")
            )
        with (
            system_error_context(TRAIN_MEMORY_HINT),
            lock_run_folder(request.out, request.resume or request.overwrite) as holds_run,
        ):
            if request.resume and not holds_run:  # a process that is killed while it loads leaves such a folder
                yield Notice(f"{request.out} holds no run yet, so training begins from the start.")
            earlier = Run.open(request.out) if request.resume and holds_run else None
            trained = yield from _train(request, earlier, stop_requested, started, on_step, score_held_out, group)
        group.gather(None)  # this ends the other processes' `serve_steps`
    else:
        serve_steps(group)
    if trained := group.gather(trained)[0]:
        trained["run"] = request.out  # JSON has turned it into a string
    return trained


def _train(
    request: Train,
    earlier: Run | None,
    stop_requested: Callable[[], bool],
    started: float,
    on_step: StepCallback,
    score_held_out: bool,
    group: ProcessGroup,
) -> Job[Trained | None]:
    settings = (yield from _resumed_settings(earlier, request)) if earlier else request.settings
    grid_config = earlier.config.grid if earlier else request.grid or GridConfig()
    if not settings.has_networks and group.size > 1:
        raise UserError(
            f"{settings.preset} trains on one device.",
            Hint("Give each process a dataset with `suite`, or use {preset nerf}."),
        )
    if earlier and not any((request.out / name).exists() for name in (FIELD, RESUME)):
        earlier = None  # a run with a config and no checkpoint starts again, with its own settings
    position = earlier.read_position() if earlier else TrainingPosition(0, 0.0, 0.0, 0.0)
    if earlier:
        dataset = read_own_views(earlier, request.dataset)
    else:
        dataset = read_dataset(request.dataset, settings.train_on_all)
        settings = _with_defaults(settings, dataset, request.given)
    yield from map(Notice, dataset.notes)
    budget = _budget(settings, position, started)
    if earlier and budget.progress() >= 1:
        earlier.read_state(FIELD)  # a run is reported as finished only if its field can be read
        yield Notice(
            Message(f"{request.out} has had its whole budget.", Hint("Give a larger {length} to train further."))
        )
        return Trained(
            run=request.out,
            preset=settings.preset,
            steps=position.step,
            seconds=position.seconds,
            finished=True,
            saved=True,
            psnr=None,
            held_out_psnr=None,
            left_out=[],
            warnings=[],
        )

    hardware = select_hardware(settings.device)
    others = f", in each of {group.size} processes" if group.size > 1 else ""
    yield Notice(f"Training {settings.preset} on {hardware.description}{others}")
    plan = MemoryPlan.for_hardware(hardware)
    if hardware.is_gpu:
        yield Notice(f"The images and the field may take {plan.free / GB:.1f} GB of the GPU's memory.")
    restored = earlier.read_training(hardware) if earlier else None
    scene = stored_scene(earlier.config, dataset) if earlier else describe_scene(dataset, settings)
    dataset = scene.applied_to(dataset)
    images = yield from load_images(settings, dataset, scene, hardware, plan)
    # A field can fit its training images even if every pose is wrong, so the poses are checked by themselves.
    pose_warnings = check_convention(dataset) if scene.space == "unbounded" else []
    yield from map(Notice, pose_warnings)
    if stop_requested():
        yield Notice(f"Stopped before training began. {request.out} is as it was.")
        return None
    state: State = {}
    if earlier and restored:
        field, state = restored
        run = earlier.resumed(settings, scene, request.dataset, dataset)
    else:
        generator = torch.Generator(hardware.device).manual_seed(settings.seed % 2**64)
        field = create_field(settings, grid_config, dataset, scene, images, hardware, generator)
        run = Run.create(
            request.out, RunConfig(request.dataset.resolve(), settings, field.space, grid_config, scene), dataset
        )
    keep_within(plan.with_images(images.cameras), field, settings)
    if field.wants_points:
        images = replace(images, points=(yield from known_surface_points(dataset, _training_views(settings, dataset))))
    if group.size > 1:
        distribute_steps(field, group)
    leaves_out = settings.preset != "paper" and not settings.keep_bad_views  # `paper` keeps to the released recipe
    view_check = ViewCheck(images, section("view_check", state), leaves_out, budget.progress())
    field.start_training(images)
    background = field.space.background
    trainer = Trainer(
        run, field, budget, CollapseMonitor(section("monitor", state), budget.step, background), view_check
    )
    if score_held_out:
        try:
            views = dataset.splits["train"]
            downscales = useful_downscales(settings, views, hardware)
            downscale = min(downscales) * downscale_to_fit(settings, views, downscales, plan)
            trainer.held_out = HeldOutPixels.draw(dataset, downscale, background, hardware.device)
        except UserError as error:
            yield Notice(Message(f"Training without a held-out score. {error.cause}", *error.hints))
    progress = yield from trainer.train(stop_requested, on_step)
    return (yield from _summarise(trainer, progress, pose_warnings))


def load_images(
    settings: TrainSettings,
    dataset: Dataset,
    scene: SceneDescription,
    hardware: Hardware,
    plan: MemoryPlan | None = None,
) -> Job[TrainingImages]:
    """Without a `plan`, the images are fitted to the memory that is free now."""
    yield Notice(f"The scene is taken to be {scene}")
    views = _training_views(settings, dataset)
    if scene.background == "masks" and (bare := [view.image.name for view in views if not view.mask]):
        yield Notice(f"Leaving out views that have no mask to cut the subject out: {summarise_names(bare)}.")
        views = [view for view in views if view.mask]
    downscales = useful_downscales(settings, views, hardware)
    if (factor := downscale_to_fit(settings, views, downscales, plan or MemoryPlan.for_hardware(hardware))) > 1:
        downscales = [factor * downscale for downscale in downscales]
        yield Notice(
            f"The images leave the field too little memory, so it trains on 1/{min(downscales)} of their size."
        )
    elif reduced := [downscale for downscale in downscales if downscale != settings.downscale]:
        which = "The images" if len(reduced) == len(views) else f"{len(reduced)} of the images"
        yield Notice(f"{which} are finer than the field can be, so it trains on 1/{min(reduced)} of their size.")
    images = yield from load_training_images(views, downscales, scene, hardware.device)
    if settings.preset == "fast" and scene.space == "bounded" and (factors := images.close_up_downscales()).max() > 1:
        yield Notice(f"{(factors > 1).sum()} close-ups are reduced to near the resolution of the wide views.")
        del images  # only one set is held in memory
        images = yield from load_training_images(views, (factors * downscales).tolist(), scene, hardware.device)
    if any(blank := images.left_out.tolist()):
        yield Notice(f"Leaving out blank images: {summarise_names(list(compress(images.names, blank)))}.")
    return images


def _summarise(trainer: Trainer, progress: float, pose_warnings: list[str]) -> Job[Trained | None]:
    """Tell the user if training did not simply run to its end, and return the result."""
    run, budget = trainer.run, trainer.budget
    saved, seconds = trainer.saved_step == budget.step, budget.settings.seconds
    warnings: list[Message] = []
    if not saved:
        yield Notice(f"Stopped without saving, as the field fits nothing just now. {trainer.describe_saved_state()}.")
        if run.unsaved:
            return None
    elif progress < 1:
        stage = trainer.field.stage(progress).lower()
        when = f"{progress:.0%}" if stage == "training" else f"{progress:.0%}, while still {stage},"
        yield Notice(Message(f"Stopped at {when} and saved.", Hint("Add {resume} to carry on.")))
    elif seconds and budget.step == 1:
        yield Notice(f"Loading took all of the {seconds:g} s, so the field is untrained. Allow more seconds.")
    elif not trainer.monitor.fits:
        yield Notice(Message("The field has learnt nothing yet.", Hint("Give a larger {length}.")))
    else:
        warnings = trainer.view_check.final_warnings(trainer.field)
        yield from map(Notice, warnings)
    return Trained(
        run=run.folder,
        preset=budget.settings.preset,
        steps=budget.step,
        seconds=budget.seconds,
        finished=progress == 1,
        saved=saved,
        psnr=trainer.monitor.psnr,
        held_out_psnr=trainer.held_out_psnr,
        left_out=trainer.view_check.left_out_names(),
        warnings=[*pose_warnings, *map(str, warnings)],
    )


def _with_defaults(settings: TrainSettings, dataset: Dataset, given: tuple[str, ...]) -> TrainSettings:
    """Fill in the defaults that depend on the preset and on the dataset."""
    if settings.preset == "paper" and dataset.family == "llff" and settings.downscale == 1 and "downscale" not in given:
        settings = replace(settings, downscale=max(1, PAPER_LLFF_FACTOR // dataset.reduction))
    if settings.seconds or settings.steps:
        return settings
    if settings.preset == "paper":
        return replace(settings, steps=PAPER_STEPS[dataset.family])
    return replace(settings, seconds=DEFAULT_SECONDS[settings.preset])


def _training_views(settings: TrainSettings, dataset: Dataset) -> list[View]:
    """Return the training views that have images or, for an ablation with fewer, an evenly spaced subset."""
    views = dataset.splits["train"]
    count = min(len(views), (settings.ablation and ABLATIONS[settings.ablation].views) or len(views))
    return with_images([views[number * len(views) // count] for number in range(count)])


def _resumed_settings(run: Run, request: Train) -> Job[TrainSettings]:
    """Return the run's own settings, with any new device, precision, checkpoint interval or total length."""
    own, asked, defaults = _by_name(run.config.settings), _by_name(request.settings), _by_name(TrainSettings())
    given = {
        name: value
        for name, value in asked.items()
        if value is not None and (name in request.given or value != defaults[name])
    }
    differing = [name for name in own if name not in CHANGEABLE_SETTINGS and own[name] != asked[name]]
    for name in differing:
        if name in given:
            own_value = f"{name} {own[name]}" if own[name] is not None else f"no {name} given"
            raise UserError(f"{run.folder} was trained with {own_value}.", "Leave that setting out to resume it.")
    if request.grid not in (None, run.config.grid):
        raise UserError(f"{run.folder} was trained with another GridConfig.", "Leave that setting out to resume it.")
    if differing:
        yield Notice(f"{run.folder} keeps its own {', '.join(f'{name} {own[name]}' for name in differing)}.")
    changes = {name: given[name] for name in CHANGEABLE_SETTINGS if name in given}
    if changes.keys() & {"seconds", "steps"}:
        changes = {"seconds": None, "steps": None} | changes
    # A run that was told to use CUDA may be resumed on a machine without it.
    changes.setdefault("device", "cpu" if own["device"] == "cpu" else "auto")
    return replace(run.config.settings, **changes)


def _by_name(settings: TrainSettings) -> dict[str, Any]:
    """Return every setting, with the method's options among the others."""
    return {name: value for name, value in vars(settings).items() if name != "method"} | vars(settings.method)


def _budget(settings: TrainSettings, position: TrainingPosition, started: float) -> Budget:
    """A run that is resumed with a new total time has its progress measured again, against that total."""
    progress = position.progress
    if settings.seconds and settings.seconds != position.total_seconds:
        progress = min(position.seconds / settings.seconds, 1.0)
    return Budget(settings, started - position.seconds, position.step, progress)

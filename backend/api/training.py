"""The API's functions that make runs."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..config.grid import GridConfig
from ..config.results import EvalSettings
from ..config.train import PAPER, ImportSettings, Split, TrainSettings
from ..protocol.requests import Train
from ..protocol.results import Row, Trained
from ..runtime.console import deferred_interrupt, run_in_terminal
from .running import PathLike, merge_settings, optional_path, run_in_group

if TYPE_CHECKING:
    from ..jobs.suite import Experiment


def train(
    dataset: PathLike,
    out: PathLike,
    settings: TrainSettings | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    grid: GridConfig | None = None,
    tensorboard: PathLike | None = None,
    torchrun: bool = False,
    quiet: bool = False,
    started: float | None = None,
    **changes: Any,
) -> Trained:
    """Train a field into the run folder `out`. `changes` override TrainSettings. Ctrl-C saves first.

    The time budget `seconds` counts from this call, or from `started`, which is a value of `time.monotonic()`. `grid`
    changes the voxel grid's hyperparameters.
    """
    started = time.monotonic() if started is None else started
    settings = merge_settings(TrainSettings, settings, changes)
    request = Train(Path(dataset), Path(out), settings, resume, overwrite, grid, tuple(changes))
    from ..train.tensorboard import train_with_tensorboard

    with deferred_interrupt() as interrupted:
        job = partial(train_with_tensorboard, request, optional_path(tensorboard), interrupted, started)
        trained = run_in_group(job, request, torchrun, quiet)
    if trained is None:  # a signal stopped training, but it went to another process or did not end this one
        raise KeyboardInterrupt
    return trained


def suite(
    datasets: Sequence[PathLike],
    out: PathLike,
    settings: TrainSettings | None = None,
    *,
    split: Split = "test",
    every: int = 1,
    lpips: bool = False,
    tensorboard: PathLike | None = None,
    torchrun: bool = False,
    quiet: bool = False,
    **changes: Any,
) -> list[Row]:
    """Train and score each dataset in a subfolder of `out`. Returns a row for each, with scores or an `error`."""
    folders = [Path(datasets)] if isinstance(datasets, PathLike) else list(map(Path, datasets))
    experiment = _create_experiment(out, settings, changes, split, every, lpips, tensorboard)
    with deferred_interrupt() as interrupted:
        return run_in_group(partial(experiment.suite, folders, interrupted), (experiment, folders), torchrun, quiet)


def ablate(
    dataset: PathLike,
    out: PathLike,
    settings: TrainSettings = PAPER,
    *,
    split: Split = "test",
    every: int = 1,
    lpips: bool = False,
    tensorboard: PathLike | None = None,
    torchrun: bool = False,
    quiet: bool = False,
    **changes: Any,
) -> list[Row]:
    """Train and score the paper's nine ablations in `out`. Any failure is raised after the rest are done."""
    experiment = _create_experiment(out, settings, changes, split, every, lpips, tensorboard)
    with deferred_interrupt() as interrupted:
        return run_in_group(
            partial(experiment.ablate, Path(dataset), interrupted), (experiment, dataset), torchrun, quiet
        )


def import_run(
    config: PathLike,
    out: PathLike,
    settings: ImportSettings | None = None,
    *,
    overwrite: bool = False,
    quiet: bool = False,
    **changes: Any,
) -> dict[str, Any]:
    """Make a run from a config and checkpoint of nerf-pytorch. `changes` override ImportSettings."""
    import_settings = merge_settings(ImportSettings, settings, changes)
    from ..jobs.import_run import import_run as job

    return run_in_terminal(job(Path(config), Path(out), import_settings, overwrite), quiet)


def _create_experiment(
    out: PathLike,
    settings: TrainSettings | None,
    changes: dict[str, Any],
    split: Split,
    every: int,
    lpips: bool,
    tensorboard: PathLike | None,
) -> "Experiment":
    training = merge_settings(TrainSettings, settings, changes)
    scoring = merge_settings(
        EvalSettings, None, {"split": split, "every": every, "lpips": lpips, "device": training.device}
    )
    from ..jobs.suite import Experiment

    return Experiment(Path(out), training, scoring, optional_path(tensorboard), tuple(changes))

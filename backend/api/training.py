"""The verbs that make runs."""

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
from ..runtime.console import deferred_interrupt, follow
from .running import PathLike, follow_together, optional_path, settled

if TYPE_CHECKING:
    from ..jobs.suite import Study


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
    """Train a field into the run folder `out`. `changes` are fields of TrainSettings. Ctrl-C saves first.

    `seconds` count from this call, or from `started` on the monotonic clock. `grid` changes the voxel grid's
    hyperparameters.
    """
    started = time.monotonic() if started is None else started
    request = Train(Path(dataset), Path(out), settled(TrainSettings, settings, changes), resume, overwrite, grid)
    from ..train.tensorboard import train_with_tensorboard

    with deferred_interrupt() as interrupted:
        job = partial(train_with_tensorboard, request, optional_path(tensorboard), interrupted, started)
        trained = follow_together(job, request, torchrun, quiet)
    if trained is None:  # stopped by a signal to another process, or by one that this process has outlived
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
    """Train and score each dataset in a folder of `out`. A row has its scores, or else an `error`."""
    folders = [Path(datasets)] if isinstance(datasets, PathLike) else list(map(Path, datasets))
    study = _study(out, settled(TrainSettings, settings, changes), split, every, lpips, tensorboard)
    with deferred_interrupt() as interrupted:
        return follow_together(partial(study.suite, folders, interrupted), (study, folders), torchrun, quiet)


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
    """Train and score the paper's nine ablations in `out`. If any fails, that is raised once the rest are done."""
    study = _study(out, settled(TrainSettings, settings, changes), split, every, lpips, tensorboard)
    with deferred_interrupt() as interrupted:
        return follow_together(partial(study.ablate, Path(dataset), interrupted), (study, dataset), torchrun, quiet)


def import_run(
    config: PathLike,
    out: PathLike,
    settings: ImportSettings | None = None,
    *,
    overwrite: bool = False,
    quiet: bool = False,
    **changes: Any,
) -> dict[str, Any]:
    """Make a run from a config and checkpoint of nerf-pytorch. `changes` are fields of ImportSettings."""
    chosen = settled(ImportSettings, settings, changes)
    from ..jobs.import_run import import_run as job

    return follow(job(Path(config), Path(out), chosen, overwrite), quiet)


def _study(
    out: PathLike, training: TrainSettings, split: Split, every: int, lpips: bool, tensorboard: PathLike | None
) -> "Study":
    scoring = EvalSettings(split, every, lpips=lpips, device=training.device)
    from ..jobs.suite import Study

    return Study(Path(out), training, scoring, optional_path(tensorboard))

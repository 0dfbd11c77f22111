"""The verbs that make a run."""

import time
from pathlib import Path
from typing import Any

from ..console import deferred_interrupt, follow
from ..messages import Train
from ..result_settings import EvalSettings
from ..settings import ImportSettings, Split, TrainSettings
from .paths import PathLike, optional_path


def train(
    dataset: PathLike,
    out: PathLike,
    *,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    started: float | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Train a field into the run folder `out`. `settings` are the fields of TrainSettings. Ctrl-C saves first.

    `seconds` count from this call, or from `started` on the monotonic clock.
    """
    started = time.monotonic() if started is None else started
    request = Train(Path(dataset), Path(out), TrainSettings(**_plain(settings)), resume, overwrite)
    from ..training import train as job

    with deferred_interrupt() as interrupted:
        return follow(job(request, interrupted, started), quiet)


def ablate(
    dataset: PathLike,
    out: PathLike,
    *,
    split: Split = "test",
    every: int = 1,
    lpips: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> list[dict[str, Any]]:
    """Train and score the paper's nine ablations in `out`. `settings` are as for `train`, with the preset `paper`."""
    chosen: dict[str, Any] = {"preset": "paper"} | _plain(settings)
    training = TrainSettings(**chosen)
    scoring = EvalSettings(split, every, lpips=lpips, device=training.device)
    from ..ablations import ablate as job

    with deferred_interrupt() as interrupted:
        return follow(job(Path(dataset), Path(out), training, scoring, interrupted), quiet)


def import_run(
    config: PathLike,
    out: PathLike,
    *,
    checkpoint: PathLike | None = None,
    dataset: PathLike | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Make a run from a config and checkpoint of nerf-pytorch. `settings` are the fields of ImportSettings."""
    chosen = ImportSettings(optional_path(checkpoint), optional_path(dataset), **settings)
    from ..importing import import_run as job

    return follow(job(Path(config), Path(out), chosen, overwrite), quiet)


def _plain(settings: dict[str, Any]) -> dict[str, Any]:
    """A sweep's values are often NumPy's, which neither torch's seeds nor JSON take. A stored centre is a tuple."""
    values = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in settings.items()}
    return {name: tuple(value) if isinstance(value, list) else value for name, value in values.items()}

"""The commands that make a run."""

import time
from pathlib import Path
from typing import Any

from ..api import training
from ..settings import ImportSettings, Split, TrainSettings
from .scores import conditions, measures

PAPER = TrainSettings(preset="paper")
# Python has done nothing but compute until now, so this thread's CPU time is the age of the process.
PROCESS_STARTED = time.monotonic() - time.thread_time()
EXIT_SECONDS = 0.5  # to store compiled kernels, and to unload them and torch


def train(dataset: Path, /, out: Path, settings: TrainSettings, resume: bool = False, overwrite: bool = False) -> None:
    """Train a field on a dataset. Ctrl-C stops and saves.

    Args:
        dataset: A dataset folder, in any format that `inspect` knows.
        out: The run folder to write.
        resume: Carry on with the run's own settings. With --seconds or --steps, that is its new total.
        overwrite: Replace an earlier run in the folder.
    """
    started = PROCESS_STARTED - EXIT_SECONDS
    result = training.train(dataset, out, resume=resume, overwrite=overwrite, started=started, **vars(settings))
    print(f"{result['preset']}: {result['steps']} steps in {result['seconds']:.1f} s, saved in {out}")


def ablate(
    dataset: Path,
    /,
    out: Path,
    settings: TrainSettings = PAPER,
    split: Split = "test",
    every: int = 1,
    lpips: bool = False,
) -> None:
    """Train and score the paper's nine ablations, and print them beside its figures. Run it again to carry on.

    Args:
        dataset: A dataset folder.
        out: The folder for the nine runs.
        split: The views to score against.
        every: Score only every so many of them.
        lpips: Also score by LPIPS.
    """
    rows = training.ablate(dataset, out, split=split, every=every, lpips=lpips, **vars(settings))
    print(f"Scored {conditions(rows[0])}. The paper's figures are at 800×800, after a day or more each.")
    for row in rows:
        paper = f"paper: lego {row['paper_lego_psnr']:.2f}, mean {row['paper_mean_psnr']:.2f}"
        print(f"{row['ablation']:<19}{row['steps']:>7} steps   {measures(row)}   {paper}")


def import_run(config: Path, /, out: Path, settings: ImportSettings, overwrite: bool = False) -> None:
    """Make a run from a config and checkpoint of nerf-pytorch.

    Args:
        config: A config file, or the args.txt of a log folder.
        out: The run folder to write.
        overwrite: Replace an earlier run in the folder.
    """
    result = training.import_run(config, out, overwrite=overwrite, **vars(settings))
    print(f"{result['preset']}: imported at step {result['steps']}, saved in {out}")


COMMANDS: dict[str, Any] = {"train": train, "ablate": ablate, "import": import_run}

"""The commands that make a run."""

import sys
import time
from json import dumps
from pathlib import Path
from typing import Any

from ...datasets.dataset import summarise_names
from ..api import training
from ..config.train import PAPER, ImportSettings, Split, TrainSettings
from ..protocol.results import Row, require_success
from .scores import format_table, mean_row

# `--seconds` covers the whole process, including its start and its exit. Python has not waited for anything yet, so
# this thread's CPU time is the age of the process.
PROCESS_STARTED = time.monotonic() - time.thread_time()
EXIT_SECONDS = 0.5  # the time needed to cache the compiled kernels, and to unload them and torch


def train(
    dataset: Path,
    /,
    out: Path,
    settings: TrainSettings,
    resume: bool = False,
    overwrite: bool = False,
    tensorboard: Path | None = None,
) -> None:
    """Train a field on a dataset. Ctrl-C stops and saves.

    Args:
        dataset: A dataset folder, in any format that `inspect` knows.
        out: The run folder to write.
        resume: Continue the run with its own settings. --seconds or --steps then gives its new total length.
        overwrite: Replace an earlier run in the folder.
        tensorboard: A folder for TensorBoard's logs.
    """
    options: dict[str, Any] = {"resume": resume, "overwrite": overwrite, "tensorboard": tensorboard}
    options |= _typed_options(settings)
    result = training.train(dataset, out, settings, torchrun=True, started=PROCESS_STARTED - EXIT_SECONDS, **options)
    steps = "1 step" if result["steps"] == 1 else f"{result['steps']} steps"
    print(f"{result['preset']}: {steps} in {result['seconds']:.1f} s, saved in {out}")


def suite(
    datasets: tuple[Path, ...],
    /,
    out: Path,
    settings: TrainSettings,
    split: Split = "test",
    every: int = 1,
    lpips: bool = False,
    tensorboard: Path | None = None,
    json: bool = False,
) -> None:
    """Train and score many datasets, and print the scores beside the paper's. Repeat the command to resume.

    Args:
        datasets: Dataset folders.
        out: The folder for each dataset's run, and for suite.json.
        split: The views to score against.
        every: Score only every nth view.
        lpips: Also score by LPIPS.
        tensorboard: A folder for TensorBoard's logs.
        json: Print one JSON object.
    """
    options: dict[str, Any] = {"split": split, "every": every, "lpips": lpips} | _typed_options(settings)
    rows = training.suite(datasets, out, settings, tensorboard=tensorboard, torchrun=True, **options)
    mean = mean_row(rows)
    if json:
        print(dumps({"rows": rows, "mean": mean}))
    else:
        print(
            format_table([*rows, {"dataset": "Mean"} | mean] if len(rows) > 1 and "psnr" in mean else rows, "dataset")
        )
        _print_footnotes(
            rows,
            "Its scenes are known by their folders' names. It scored 200 views at 800×800, or every 8th at 1008×756",
        )
        _print_warnings(rows, "dataset")
    require_success(rows, "dataset")


def ablate(
    dataset: Path,
    /,
    out: Path,
    settings: TrainSettings = PAPER,
    split: Split = "test",
    every: int = 1,
    lpips: bool = False,
    tensorboard: Path | None = None,
) -> None:
    """Train and score the paper's nine ablations, and print the scores beside its own. Repeat the command to resume.

    Args:
        dataset: A dataset folder.
        out: The folder for the nine runs.
        split: The views to score against.
        every: Score only every nth view.
        lpips: Also score by LPIPS.
        tensorboard: A folder for TensorBoard's logs.
    """
    options: dict[str, Any] = {"split": split, "every": every, "lpips": lpips} | _typed_options(settings)
    rows = training.ablate(dataset, out, settings, tensorboard=tensorboard, torchrun=True, **options)
    print(format_table(rows, "ablation"))
    _print_footnotes(rows, "Its figures are PSNRs at 800×800")
    _print_warnings(rows, "ablation")


def import_run(config: Path, /, out: Path, settings: ImportSettings, overwrite: bool = False) -> None:
    """Make a run from a config and checkpoint of nerf-pytorch.

    Args:
        config: A config file, or the args.txt of a log folder.
        out: The run folder to write.
        overwrite: Replace an earlier run in the folder.
    """
    result = training.import_run(config, out, settings, overwrite=overwrite)
    print(f"{result['preset']}: imported at step {result['steps']}, saved in {out}")


def _typed_options(settings: TrainSettings) -> dict[str, Any]:
    """Return the settings that the command line names. tyro does not tell a typed default from an omitted option."""
    typed = {word[2:].partition("=")[0].replace("-", "_") for word in sys.argv if word.startswith("--")}
    return {name: value for name, value in vars(settings).items() if name in typed}


def _print_footnotes(rows: list[Row], paper_conditions: str) -> None:
    """Print how the rows were scored and, if the table has the paper's scores, how the paper got those."""
    scored = [row for row in rows if "psnr" in row]
    print(f"\n{scored[0]['preset']}, scored on {' and '.join(dict.fromkeys(row['split'] for row in scored))} views.")
    if any(key.startswith("paper_") for row in rows for key in row):
        print(f"The paper trained for a day or more each. {paper_conditions}.")


def _print_warnings(rows: list[Row], name_key: str) -> None:
    for row in rows:
        if row.get("left_out"):
            print(f"{row[name_key]}: Views left out of training: {summarise_names(row['left_out'])}.")
        for warning in row.get("warnings", ()):
            print(f"{row[name_key]}: {warning}")


COMMANDS: dict[str, Any] = {"train": train, "suite": suite, "ablate": ablate, "import": import_run}

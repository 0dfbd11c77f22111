"""The `ablate` job: train and score the rows of the paper's table 2."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..datasets.files import holds_earlier_output, locked, remove_drafts, write_json
from .evaluation import evaluate
from .events import Job, Notice
from .messages import Train
from .method import ABLATIONS
from .result_settings import EvalSettings
from .runs import Run
from .settings import TrainSettings
from .training import train

RECORD = "ablations.json"


def ablate(
    dataset: Path, out: Path, training: TrainSettings, scoring: EvalSettings, stop_requested: Callable[[], bool]
) -> Job[list[dict[str, Any]]]:
    """Each row is an ordinary run in `out`. Rows that are there already are resumed, or only scored."""
    rows: list[dict[str, Any]] = []
    with locked(out):
        if not holds_earlier_output(out, RECORD, "set of ablations", overwrite=True):
            write_json(out / RECORD, rows)
        remove_drafts(out)
        for name, ablation in ABLATIONS.items():
            yield Notice(f"Row {len(rows) + 1} of {len(ABLATIONS)}: {name}")
            request = Train(dataset, out / name, replace(training, ablation=name), resume=Run.exists(out / name))
            trained = yield from train(request, stop_requested)
            if stop_requested():
                break
            scores = yield from evaluate(out / name, scoring)
            paper = {"paper_mean_psnr": ablation.mean_psnr, "paper_lego_psnr": ablation.lego_psnr}
            rows.append({"ablation": name, "steps": trained["steps"], **paper, **scores})
            write_json(out / RECORD, rows)
    return rows

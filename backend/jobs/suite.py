"""The jobs that train and score many runs: `suite` for datasets, and `ablate` for the rows of the paper's table 2."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...datasets.errors import Hint, Message, UserError
from ...datasets.files import read_json, remove_temp_files, write_json
from ..config.nerf_method import ABLATIONS, paper_scores
from ..config.results import EvalSettings
from ..config.train import TrainSettings
from ..io.output_dir import OutputDir, folder_names
from ..protocol.requests import Train
from ..protocol.results import Row, require_success
from ..runs.run import Run
from ..runtime.errors import system_error_context, with_hints_for
from ..runtime.events import Job, Notice
from ..runtime.process_group import SINGLE_PROCESS, ProcessGroup
from ..train.tensorboard import train_with_tensorboard
from .evaluate import evaluate


@dataclass(frozen=True)
class PlannedRun:
    """A run to train and score, which gives one row of the results."""

    name: str  # the name of the run's folder
    dataset: Path
    training: TrainSettings
    initial_columns: Row  # the columns that are known before training: the name, and then the paper's scores


class ScoreTable:
    """An experiment's record file. It has a row for each run in the folder, whichever command trained it."""

    def __init__(self, output: OutputDir, name_key: str) -> None:
        self.output, self.name_key = output, name_key
        self.rows: dict[str, Row] = {}

    def open(self) -> None:
        """Read the earlier rows, or begin the file. The caller holds the folder's lock."""
        if not self.output.holds_output():
            write_json(self.output.record, [])
        rows = read_json(self.output.record)
        if not (isinstance(rows, list) and all(map(self._is_row, rows))):
            raise UserError(f"{self.output.record} was not written by nerfsmith.", "Move it, or choose another folder.")
        self.rows = {row[self.name_key]: row for row in rows}

    def update(self, rows: list[Row]) -> None:
        """Add or replace rows. An error never replaces scores, since the run that has them is still there."""
        has_scores = {name for name, row in self.rows.items() if "error" not in row}
        if new := {
            row[self.name_key]: row for row in rows if "error" not in row or row[self.name_key] not in has_scores
        }:
            self.rows |= new
            write_json(self.output.record, list(self.rows.values()))

    def with_earlier_warnings(self, row: Row) -> Row:
        """A run that has not trained since its last row keeps that row's warnings, as only training finds them."""
        earlier = self.rows.get(row[self.name_key], {})
        if "error" in row or earlier.get("steps") != row["steps"]:
            return row
        return row | {key: row[key] or earlier.get(key, []) for key in ("left_out", "warnings")}

    def _is_row(self, row: object) -> bool:
        return (
            isinstance(row, dict)
            and isinstance(row.get(self.name_key), str)
            and bool({"error", "per_view"} & row.keys())
        )


@dataclass(frozen=True)
class Experiment:
    """A table of results, each row of which comes from an ordinary run in `out`.

    A run that is there already is resumed, or only scored if it has finished.
    """

    out: Path
    training: TrainSettings
    scoring: EvalSettings
    tensorboard: Path | None  # the folder for TensorBoard's logs
    given: tuple[str, ...] = ()  # as in `Train`

    def suite(
        self, datasets: Sequence[Path], stop_requested: Callable[[], bool], group: ProcessGroup
    ) -> Job[list[Row]]:
        if not datasets:
            raise UserError("No dataset is given.", "Name at least one folder.")
        planned_runs = [
            PlannedRun(name, dataset, self.training, {"dataset": name, **paper_scores(dataset)})
            for dataset, name in folder_names(datasets, "datasets", lambda path: path.name).items()
        ]
        return (yield from self._run_all(planned_runs, "suite.json", "suite", stop_requested, group))

    def ablate(self, dataset: Path, stop_requested: Callable[[], bool], group: ProcessGroup) -> Job[list[Row]]:
        planned_runs = [
            PlannedRun(
                name,
                dataset,
                replace(self.training, ablation=name),
                {"ablation": name, "paper_mean_psnr": ablation.mean_psnr, "paper_lego_psnr": ablation.lego_psnr},
            )
            for name, ablation in ABLATIONS.items()
        ]
        rows = yield from self._run_all(planned_runs, "ablations.json", "set of ablations", stop_requested, group)
        require_success(rows, "ablation")
        return rows

    def _run_all(
        self,
        planned_runs: list[PlannedRun],
        record: str,
        kind: str,
        stop_requested: Callable[[], bool],
        group: ProcessGroup,
    ) -> Job[list[Row]]:
        """Train and score the runs, and write their rows to the file `record`.

        The row of a run that fails has an `error` and no scores. The other runs carry on.
        """
        for planned in planned_runs:  # a mistyped path is reported first, and not after hours of training
            if not planned.dataset.is_dir():
                raise UserError(f"{planned.dataset} is not a folder.", "Check the path.")
        output = OutputDir(self.out, record, kind)

        table = ScoreTable(output, name_key=next(iter(planned_runs[0].initial_columns)))

        def prepare() -> None:
            table.open()
            remove_temp_files(self.out)

        with output.locked_for(group, prepare):
            rows: list[Row] = []
            for number, planned in group.shard(list(enumerate(planned_runs, 1))):
                yield Notice(f"Row {number} of {len(planned_runs)}: {planned.name}")
                try:
                    with system_error_context():
                        scores = yield from with_hints_for(self._train_and_score(planned, stop_requested), _is_offered)
                except UserError as error:
                    scores = {"error": str(error)}
                    yield Notice(Message(f"Failed: {error.cause}", *error.hints))
                if scores is None:
                    yield Notice(f"The same command carries on with this {kind}.")
                    break
                rows.append(table.with_earlier_warnings(planned.initial_columns | scores))
                if group == SINGLE_PROCESS:
                    table.update(rows)
            # Only the main process has read the earlier rows.
            rows = group.gather(list(map(table.with_earlier_warnings, group.gather_sharded(rows))))[0]
            if group.is_main:
                table.update(rows)
        if rows and all("error" in row for row in rows):
            raise UserError("\n".join(dict.fromkeys(row["error"] for row in rows)))
        return rows

    def _train_and_score(self, planned: PlannedRun, stop_requested: Callable[[], bool]) -> Job[Row | None]:
        """Return the run's scores, or None if a stop was requested."""
        run = self.out / planned.name
        if (resume := Run.exists(run)) and (preset := Run.open(run).config.settings.preset) != planned.training.preset:
            raise UserError(
                f"{run} was trained with the preset {preset}.", Hint("Give that {preset}, or choose another folder.")
            )
        request = Train(planned.dataset, run, planned.training, resume, given=self.given)
        log_dir = self.tensorboard and self.tensorboard / planned.name
        trained = yield from train_with_tensorboard(request, log_dir, stop_requested)
        if trained is None or stop_requested():
            return None
        scores = yield from evaluate(run, self.scoring)
        findings = {"left_out": trained["left_out"], "warnings": trained["warnings"]}
        return {"steps": trained["steps"], "seconds": trained["seconds"], **scores, **findings}


def _is_offered(setting: str) -> bool:
    """These options of `train` and `eval` are the ones that `suite` and `ablate` lack."""
    return setting not in ("resume", "overwrite", "dataset")

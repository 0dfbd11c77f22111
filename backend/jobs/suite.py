"""The jobs that train and score many runs: `suite` for datasets, and `ablate` for the rows of the paper's table 2."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...datasets.errors import Hint, Message, UserError
from ...datasets.files import remove_temp_files, write_json
from ..config.nerf_method import ABLATIONS, paper_scores
from ..config.results import EvalSettings
from ..config.train import TrainSettings
from ..io.output_dir import OutputDir, folder_names
from ..protocol.requests import Train
from ..protocol.results import Row, require_success
from ..runs.run import Run
from ..runtime.errors import system_error_context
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
    initial_columns: Row  # the columns that are known before training, such as the paper's scores


@dataclass(frozen=True)
class Experiment:
    """A table of results, each row of which comes from an ordinary run in `out`.

    A run that is there already is resumed, or only scored if it has finished.
    """

    out: Path
    training: TrainSettings
    scoring: EvalSettings
    tensorboard: Path | None  # the folder for TensorBoard's logs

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

        def prepare() -> None:
            if not output.holds_output():
                write_json(output.record, [])
            remove_temp_files(self.out)

        with output.locked_for(group, prepare):
            rows: list[Row] = []
            for number, planned in group.shard(list(enumerate(planned_runs, 1))):
                yield Notice(f"Row {number} of {len(planned_runs)}: {planned.name}")
                try:
                    with system_error_context():
                        scores = yield from self._train_and_score(planned, stop_requested)
                except UserError as error:
                    scores = {"error": str(error)}
                    yield Notice(Message(f"Failed: {error.cause}", *error.hints))
                if scores is None:
                    yield Notice(
                        Message(f"The same command carries on with this {kind}.", Hint("It needs no {resume}."))
                    )
                    break
                rows.append(planned.initial_columns | scores)
                if group == SINGLE_PROCESS:
                    write_json(output.record, rows)
            rows = group.gather_sharded(rows)
            if group.is_main and rows:
                write_json(output.record, rows)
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
        request = Train(planned.dataset, run, planned.training, resume)
        log_dir = self.tensorboard and self.tensorboard / planned.name
        trained = yield from train_with_tensorboard(request, log_dir, stop_requested)
        if trained is None or stop_requested():
            return None
        scores = yield from evaluate(run, self.scoring)
        return {"steps": trained["steps"], "seconds": trained["seconds"], **scores}

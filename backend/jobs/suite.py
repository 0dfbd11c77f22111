"""The jobs that train and score many runs: `suite` for datasets, and `ablate` for the rows of the paper's table 2."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...datasets.errors import UserError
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
class Entry:
    name: str  # of its run's folder
    dataset: Path
    training: TrainSettings
    known: Row  # what its row begins with


@dataclass(frozen=True)
class Study:
    """Each row is an ordinary run in `out`. Rows that are there already are resumed, or only scored."""

    out: Path
    training: TrainSettings
    scoring: EvalSettings
    board: Path | None

    def suite(
        self, datasets: Sequence[Path], stop_requested: Callable[[], bool], group: ProcessGroup
    ) -> Job[list[Row]]:
        if not datasets:
            raise UserError("No dataset is given. Name at least one folder.")
        entries = [
            Entry(name, dataset, self.training, {"dataset": name, **paper_scores(dataset)})
            for dataset, name in folder_names(datasets, "datasets", lambda path: path.name).items()
        ]
        return (yield from self._rows(entries, "suite.json", "suite", stop_requested, group))

    def ablate(self, dataset: Path, stop_requested: Callable[[], bool], group: ProcessGroup) -> Job[list[Row]]:
        entries = [
            Entry(
                name,
                dataset,
                replace(self.training, ablation=name),
                {"ablation": name, "paper_mean_psnr": ablation.mean_psnr, "paper_lego_psnr": ablation.lego_psnr},
            )
            for name, ablation in ABLATIONS.items()
        ]
        rows = yield from self._rows(entries, "ablations.json", "set of ablations", stop_requested, group)
        require_success(rows, "ablation")
        return rows

    def _rows(
        self, entries: list[Entry], record: str, kind: str, stop_requested: Callable[[], bool], group: ProcessGroup
    ) -> Job[list[Row]]:
        """A row that fails has an `error` and no scores, and costs the others nothing."""
        for entry in entries:  # now, and not after hours of training the others
            if not entry.dataset.is_dir():
                raise UserError(f"{entry.dataset} is not a folder. Check the path.")
        output = OutputDir(self.out, record, kind)

        def prepare() -> None:
            if not output.holds_output():
                write_json(output.record, [])
            remove_temp_files(self.out)

        with output.locked_for(group, prepare):
            rows: list[Row] = []
            for number, entry in group.shard(list(enumerate(entries, 1))):
                yield Notice(f"Row {number} of {len(entries)}: {entry.name}")
                try:
                    with system_error_context():
                        scores = yield from self._scores(entry, stop_requested)
                except UserError as error:
                    scores = {"error": str(error)}
                    yield Notice(f"Failed: {error}")
                if scores is None:
                    yield Notice(f"A {kind} needs no --resume. The same command carries on.")
                    break
                rows.append(entry.known | scores)
                if group == SINGLE_PROCESS:
                    write_json(output.record, rows)
            rows = group.gather_sharded(rows)
            if group.is_main and rows:
                write_json(output.record, rows)
        if rows and all("error" in row for row in rows):
            raise UserError("\n".join(dict.fromkeys(row["error"] for row in rows)))
        return rows

    def _scores(self, entry: Entry, stop_requested: Callable[[], bool]) -> Job[Row | None]:
        run = self.out / entry.name
        if (resume := Run.exists(run)) and (preset := Run.open(run).config.settings.preset) != entry.training.preset:
            raise UserError(f"{run} was trained with --preset {preset}. Give that, or choose another folder.")
        request = Train(entry.dataset, run, entry.training, resume)
        trained = yield from train_with_tensorboard(request, self.board and self.board / entry.name, stop_requested)
        if trained is None or stop_requested():
            return None
        scores = yield from evaluate(run, self.scoring)
        return {"steps": trained["steps"], "seconds": trained["seconds"], **scores}

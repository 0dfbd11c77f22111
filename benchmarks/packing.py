"""Print a `fast` field's held-out PSNR before and after it is quantised for storage, as JSON.

python benchmarks/packing.py DATASET --seconds 60
"""

import json
import statistics
from pathlib import Path
from tempfile import TemporaryDirectory

import tyro

from nerfsmith.backend.config.train import Split, TrainSettings
from nerfsmith.backend.protocol.requests import Train
from nerfsmith.backend.runtime.environment import prepare_environment
from nerfsmith.backend.runtime.events import run_to_end


def main(dataset: Path, /, seconds: float = 60, split: Split = "test") -> None:
    prepare_environment()
    from nerfsmith.backend.core.metrics import psnr
    from nerfsmith.backend.fields.base import Field
    from nerfsmith.backend.io.dataset_loader import read_dataset, scored_views
    from nerfsmith.backend.render.comparison import Comparison, read_ground_truth
    from nerfsmith.backend.render.renderer import Renderer
    from nerfsmith.backend.runs.run import FIELD, Run
    from nerfsmith.backend.runtime.devices import select_hardware
    from nerfsmith.backend.train.job import train

    fields: dict[str, Field] = {}

    def keep_trained_field(run: Run, field: Field) -> float:
        fields["psnr_as_trained"] = field
        return 0.0

    with TemporaryDirectory() as folder:
        run_to_end(train(Train(dataset, Path(folder), TrainSettings(seconds=seconds)), on_step=keep_trained_field))
        run, hardware = Run.open(Path(folder)), select_hardware("auto")
        fields["psnr_as_stored"] = run.read_field(hardware)
        report: dict[str, float] = {"field_bytes": (run.folder / FIELD).stat().st_size}
    views, space = scored_views(read_dataset(dataset), split, dataset)[1], run.config.space
    for name, field in fields.items():
        images = ((Renderer(field).rgba(view.camera), *read_ground_truth(view, 1)) for view in views)
        pairs = (Comparison.from_pixels(*each, space.background) for each in images)
        report[name] = statistics.fmean(psnr(pair.image, pair.truth, pair.mask) for pair in pairs)
    print(json.dumps(report))


if __name__ == "__main__":
    tyro.cli(main)

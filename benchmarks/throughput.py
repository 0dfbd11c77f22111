"""Print a preset's sustained training throughput in rays a second, as JSON.

    python benchmarks/throughput.py DATASET --preset paper --precision mixed --seconds 30

The figure is the median of the trainer's reports over the second half of the run, when warming up is over.
"""

import json
import statistics
from pathlib import Path
from tempfile import TemporaryDirectory

import tyro
from tyro.conf import OmitArgPrefixes

from nerfsmith.backend.config.train import TrainSettings
from nerfsmith.backend.protocol.requests import Train
from nerfsmith.backend.runtime.environment import prepare_environment
from nerfsmith.backend.runtime.events import Notice, Progress


def main(dataset: Path, /, settings: TrainSettings) -> None:
    prepare_environment()
    from nerfsmith.backend.train.job import train

    with TemporaryDirectory() as folder:
        events = list(train(Train(dataset, Path(folder), settings)))
    second_half = [event for event in events if isinstance(event, Progress) and event.fraction > 0.5]
    report = {
        "run": next(event.text for event in events if isinstance(event, Notice)),
        "precision": settings.precision,
        "rays_per_second": statistics.median(event.rays_per_second for event in second_half if event.rays_per_second),
        "training_psnr": second_half[-1].psnr,
    }
    print(json.dumps(report))


if __name__ == "__main__":
    tyro.cli(main, config=(OmitArgPrefixes,))

"""Compare the learning curves of `paper` in float32 and in mixed precision.

    python benchmarks/precision.py DATASET [--seconds 480] [--device cuda]

Both follow the released schedule with the same seed, so they see the same rays. float32 trains for most of the time,
and mixed precision then takes as many steps. The score is the PSNR of a fixed sample of held-out pixels.
"""

import math
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
import tyro
from measuring import markdown_table

from nerfsmith import load_dataset
from nerfsmith.backend.config.train import Device, Precision, TrainSettings
from nerfsmith.backend.protocol.requests import Train
from nerfsmith.backend.runtime.environment import prepare_environment
from nerfsmith.backend.runtime.events import run_to_end

if TYPE_CHECKING:
    from nerfsmith.backend.fields.base import Field
    from nerfsmith.backend.runs.run import Run

FLOAT32_FRACTION = 0.78  # of the time, as it is several times slower
ROWS = 8


def learning_curve(dataset: Path, settings: TrainSettings, interval: int, seconds: float, count: float) -> list[float]:
    """Return the score after every `interval` steps, until there are `count` of them or the time is up."""
    from nerfsmith.backend.runtime.devices import select_hardware
    from nerfsmith.backend.train.job import train
    from nerfsmith.backend.train.monitoring import HeldOutPixels

    pixels = HeldOutPixels.draw(load_dataset(dataset), 1, (1.0, 1.0, 1.0), select_hardware(settings.device).device)
    scores: list[float] = []
    steps, deadline = 1, time.monotonic() + seconds  # the callback begins after the second step

    def on_step(run: "Run", field: "Field") -> float:
        nonlocal steps
        if (steps := steps + 1) % interval == 0 and pixels:
            scores.append(pixels.psnr(field))
        return 0.0

    def is_done() -> bool:
        return len(scores) >= count or time.monotonic() > deadline

    with TemporaryDirectory() as folder:
        run_to_end(train(Train(dataset, Path(folder), settings), is_done, on_step=on_step))
    return scores


def main(dataset: Path, /, seconds: float = 480, interval: int = 100, device: Device = "auto") -> None:
    prepare_environment()

    def curve(precision: Precision, seconds: float, count: float) -> list[float]:
        settings = TrainSettings(preset="paper", precision=precision, device=device)
        return learning_curve(dataset, settings, interval, seconds, count)

    exact = curve("float32", FLOAT32_FRACTION * seconds, math.inf)
    mixed = curve("mixed", math.inf, len(exact))
    # One score is noisy, since each step trains on a single image. So a row is the mean over its steps.
    parts = np.array_split(np.arange(len(exact)), min(ROWS, len(exact)))
    means = np.array([[np.take(scores, part).mean() for scores in (exact, mixed)] for part in parts])
    rows = [
        [f"{(part[-1] + 1) * interval:,}", f"{a:.2f}", f"{b:.2f}"] for part, (a, b) in zip(parts, means, strict=True)
    ]
    print(markdown_table(["Up to step", "float32", "Mixed"], rows))
    gap = np.abs(means[:, 0] - means[:, 1]).max()
    print(f"\n{rows[-1][1]} and {rows[-1][2]} dB by step {rows[-1][0]}, and at most {gap:.2f} dB apart on the way")


if __name__ == "__main__":
    tyro.cli(main)

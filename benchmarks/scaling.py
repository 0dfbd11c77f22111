"""Time and peak memory of a short training run against the number of views. Linux and macOS.

python benchmarks/scaling.py DATASET --views 250 1000
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from nerfsmith.backend.reading import read_dataset
from nerfsmith.datasets.dataset import Dataset, View
from nerfsmith.datasets.synthetic import write_synthetic


def repeated(views: list[View], count: int, folder: Path) -> None:
    """A dataset of `count` views, whose images are links to those of `views`."""
    folder.mkdir()
    linked = []
    for number, view in enumerate(islice(cycle(views), count)):
        linked.append(replace(view, image=folder / f"{number}{view.image.suffix}"))
        linked[-1].image.symlink_to(view.image.resolve())
    write_synthetic(folder, Dataset({"train": linked}))


def cost(command: list[str | Path]) -> dict[str, float]:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return {"peak_mb": round(peak / 1e6), "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--views", type=int, nargs="+", default=[250, 1000])
    parser.add_argument("--steps", default="200")
    options = parser.parse_args()
    views = read_dataset(options.dataset).splits["train"]
    for count in options.views:
        with tempfile.TemporaryDirectory() as scratch:
            dataset, run = Path(scratch, "dataset"), Path(scratch, "run")
            repeated(views, count, dataset)
            train: list[str | Path] = [sys.executable, "-m", "nerfsmith", "train", dataset, "--out", run]
            measured = cost([*train, "--steps", options.steps, "--train-on-all", "--device", "cpu"])
        pixels_mb = round(count * views[0].camera.width * views[0].camera.height * 4 / 1e6)
        print(json.dumps({"views": count, "pixels_mb": pixels_mb} | measured), flush=True)


if __name__ == "__main__":
    main()

"""Print the time and peak memory of a short training run against the number of views.

python benchmarks/scaling.py DATASET --views 250 1000
"""

import argparse
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from measuring import NERFSMITH, describe_machine, markdown_table, measure

from nerfsmith.backend.io.dataset_loader import read_dataset
from nerfsmith.datasets.dataset import Dataset, View
from nerfsmith.datasets.formats.nerf_synthetic import write_synthetic


def write_repeated(views: list[View], count: int, folder: Path) -> None:
    """Write a dataset of `count` views by repeating `views`. Its images are symbolic links."""
    folder.mkdir()
    linked = []
    for number, view in enumerate(islice(cycle(views), count)):
        linked.append(View(view.camera, folder / f"{number}{view.image.suffix}"))
        linked[-1].image.symlink_to(view.image.resolve())
    write_synthetic(folder, Dataset({"train": linked}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--views", type=int, nargs="+", default=[250, 1000])
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()
    views, rows = read_dataset(options.dataset).splits["train"], []
    for count in options.views:
        with TemporaryDirectory() as scratch:
            dataset, run = Path(scratch, "dataset"), Path(scratch, "run")
            write_repeated(views, count, dataset)
            measured = measure(*NERFSMITH, "train", dataset, "--out", run, "--steps", options.steps, "--train-on-all")
        pixel_bytes = count * views[0].camera.width * views[0].camera.height * 4
        figures = count, pixel_bytes / 1e6, measured.peak_bytes / 1e6, measured.cpu_seconds, measured.seconds
        rows.append([f"{figure:,.0f}" for figure in figures])
    table = markdown_table(["Views", "Pixels, MB", "Peak, MB", "CPU, s", "Wall, s"], rows)
    print(describe_machine(), table, sep="\n\n")


if __name__ == "__main__":
    main()

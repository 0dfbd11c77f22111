"""Plot PSNR against the wall time of whole commands, with frame times and peak memory. Other trainers can be added.

    python benchmarks/curve.py DATASET --out FOLDER [--seconds 15 30 60] [--beside "python other.py {dataset}"]

Each point is a `nerfsmith train` of its own, timed from the start of Python to its exit, with the kernels cached.
The results are written to curve.json, curve.md and curve.png.
"""

import json
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tyro
from measuring import NERFSMITH, PYTHON, describe_machine, markdown_table, measure

from nerfsmith.backend.config.train import Device, Preset, Split

Point = dict[str, Any]
# Each column has a heading, a key of Point, a unit to divide the value by, and a format.
COLUMNS = (
    ("Budget, s", "budget", 1, "g"),
    ("Wall time, s", "seconds", 1, ".1f"),
    ("PSNR", "psnr", 1, ".2f"),
    ("SSIM", "ssim", 1, ".4f"),
    ("Peak memory, GB", "peak_bytes", 1e9, ".2f"),
    ("Median frame, ms", "median_frame_seconds", 1e-3, ".0f"),
    ("Slowest frame, ms", "slowest_frame_seconds", 1e-3, ".0f"),
    ("Field, MB", "field_bytes", 1e6, ".1f"),
)


@dataclass(frozen=True)
class Benchmark:
    dataset: tyro.conf.Positional[Path]
    out: Path
    """The folder for the results."""
    seconds: tuple[float, ...] = (15, 30, 60)
    """The budgets to train for."""
    preset: Preset = "fast"
    device: Device = "auto"
    downscale: int = 1
    split: Split = "test"
    """The views to score and to time."""
    frames: int = 25
    """How many of them to time."""
    beside: tuple[str, ...] = ()
    """Other trainers' commands, each in quotes. {dataset} is filled in. One with {seconds} runs for each budget."""
    psnr_pattern: str = r"(?i)psnr\W*(\d+\.\d+)"
    """A regular expression that finds the PSNR in those commands' output. The last match counts."""
    seconds_pattern: str | None = None
    """A regular expression that finds the time they report, to replace wall time. That is fairer if they also score."""

    def run(self) -> None:
        points = []
        with TemporaryDirectory() as folder:
            self._train(Path(folder), "--steps", 60)  # this warms the kernel cache and the file cache
            for budget in self.seconds:
                points.append(self._measure_nerfsmith(Path(folder), budget))
                print(points[-1], file=sys.stderr)
        for command in self.beside:
            for limit in self.seconds if "{seconds}" in command else [None]:
                points.append(self._measure_other(command, limit))
                print(points[-1], file=sys.stderr)
        write_report(self.out, f"{self.dataset.resolve().name}, {self.split} views", points)

    def _train(self, run: Path, *length: object) -> Point:
        options = ("--preset", self.preset, "--device", self.device, "--downscale", self.downscale, *length)
        trained = measure(*NERFSMITH, "train", self.dataset, "--out", run, "--overwrite", *options)
        return {"seconds": trained.seconds, "peak_bytes": trained.peak_bytes}

    def _measure_nerfsmith(self, run: Path, budget: float) -> Point:
        point = {"name": f"nerfsmith {self.preset}", "budget": budget} | self._train(run, "--seconds", budget)
        views = ("--split", self.split, "--device", self.device)
        scores = json.loads(measure(*NERFSMITH, "eval", run, *views, "--json").output)
        frames = measure(*PYTHON, Path(__file__).with_name("frames.py"), run, *views, "--frames", self.frames)
        return point | {key: scores[key] for key in ("psnr", "ssim", "views", "size")} | json.loads(frames.output)

    def _measure_other(self, command: str, budget: float | None) -> Point:
        words = [word.replace("{dataset}", str(self.dataset)) for word in shlex.split(command)]
        measured = measure(*(word.replace("{seconds}", f"{budget or 0:g}") for word in words))
        reported_seconds = _last_number(self.seconds_pattern, measured.output) if self.seconds_pattern else None
        return {
            "name": " ".join(Path(word).name for word in words[:2]),
            "command": command,
            "budget": budget,
            "seconds": reported_seconds or measured.seconds,
            "whole_seconds": measured.seconds,
            "peak_bytes": measured.peak_bytes,
            "psnr": _last_number(self.psnr_pattern, measured.output),
        }


def write_report(folder: Path, title: str, points: list[Point]) -> None:
    machine = describe_machine()
    rows = [
        [point["name"], *(format(point[key] / unit, spec) if point.get(key) else "" for _, key, unit, spec in COLUMNS)]
        for point in points
    ]
    text = f"{title}. {machine}.\n\n{markdown_table(['Command', *(column[0] for column in COLUMNS)], rows)}\n"
    print(text)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "curve.md").write_text(text, "utf-8")
    (folder / "curve.json").write_text(json.dumps({"title": title, "hardware": machine, "points": points}, indent=2))
    plot(folder / "curve.png", title, machine, [point for point in points if point["psnr"] is not None])


def plot(path: Path, title: str, machine: str, points: list[Point]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    for name in dict.fromkeys(point["name"] for point in points):
        line = sorted((point["seconds"], point["psnr"]) for point in points if point["name"] == name)
        axes.plot(*zip(*line, strict=True), marker="o", label=name)
    axes.set(xlabel="Wall time, s", ylabel="PSNR, dB", xlim=(0, 1.05 * max(point["seconds"] for point in points)))
    axes.set_title(machine, fontsize="x-small")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.suptitle(title)
    figure.savefig(path, dpi=120)


def _last_number(pattern: str, text: str) -> float | None:
    return float(found[-1]) if (found := re.findall(pattern, text)) else None


if __name__ == "__main__":
    tyro.cli(Benchmark, description=__doc__).run()

"""PSNR against wall time, frame times and peak memory, for whole commands, beside any others.

    python benchmarks/curve.py DATASET --out FOLDER [--seconds 15 30 60] [--beside "python other.py {dataset}"]

Each point is a `nerfsmith train` of its own, timed from the start of Python to its exit, with the kernels cached.
Writes curve.json, curve.md and curve.png.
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
from measuring import NERFSMITH, PYTHON, hardware, markdown_table, measure

from nerfsmith.backend.config.train import Device, Preset, Split

Point = dict[str, Any]
# A heading, the key of a point, and the unit and form in which it is shown.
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
    """Other commands, each in quotes. {dataset} is filled in. One with {seconds} runs once for each budget."""
    psnr_pattern: str = r"(?i)psnr\W*(\d+\.\d+)"
    """Finds the PSNR in what those print. The last match counts."""
    seconds_pattern: str | None = None
    """Finds their own time instead of ours for them, which is fairer to a command that also scores."""

    def run(self) -> None:
        points = []
        with TemporaryDirectory() as folder:
            self._train(Path(folder), "--steps", 60)  # fills the caches of kernels and files
            for budget in self.seconds:
                points.append(self._ours(Path(folder), budget))
                print(points[-1], file=sys.stderr)
        for command in self.beside:
            for limit in self.seconds if "{seconds}" in command else [None]:
                points.append(self._theirs(command, limit))
                print(points[-1], file=sys.stderr)
        write_report(self.out, f"{self.dataset.resolve().name}, {self.split} views", points)

    def _train(self, run: Path, *length: object) -> Point:
        options = ("--preset", self.preset, "--device", self.device, "--downscale", self.downscale, *length)
        trained = measure(*NERFSMITH, "train", self.dataset, "--out", run, "--overwrite", *options)
        return {"seconds": trained.seconds, "peak_bytes": trained.peak_bytes}

    def _ours(self, run: Path, budget: float) -> Point:
        point = {"name": f"nerfsmith {self.preset}", "budget": budget} | self._train(run, "--seconds", budget)
        views = ("--split", self.split, "--device", self.device)
        scores = json.loads(measure(*NERFSMITH, "eval", run, *views, "--json").output)
        frames = measure(*PYTHON, Path(__file__).with_name("frames.py"), run, *views, "--frames", self.frames)
        return point | {key: scores[key] for key in ("psnr", "ssim", "views", "size")} | json.loads(frames.output)

    def _theirs(self, command: str, budget: float | None) -> Point:
        words = [word.replace("{dataset}", str(self.dataset)) for word in shlex.split(command)]
        ran = measure(*(word.replace("{seconds}", f"{budget or 0:g}") for word in words))
        own_seconds = _last_number(self.seconds_pattern, ran.output) if self.seconds_pattern else None
        return {
            "name": " ".join(Path(word).name for word in words[:2]),
            "command": command,
            "budget": budget,
            "seconds": own_seconds or ran.seconds,
            "whole_seconds": ran.seconds,
            "peak_bytes": ran.peak_bytes,
            "psnr": _last_number(self.psnr_pattern, ran.output),
        }


def write_report(folder: Path, title: str, points: list[Point]) -> None:
    machine = hardware()
    rows = [
        [point["name"], *(format(point[key] / unit, form) if point.get(key) else "" for _, key, unit, form in COLUMNS)]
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

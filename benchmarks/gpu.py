"""Check and measure a GPU, most important things first, and print a Markdown table to send with a report.

    python benchmarks/gpu.py [--synthetic LEGO] [--photos GARDEN] [--minutes 10] [--only PATTERN]
    python benchmarks/gpu.py --pack FILE.tar [--synthetic LEGO] [--photos GARDEN]

A check that would not end within the time is left out, and the table says so. All of them take about 25 minutes. The
exit code is 1 if any fails. The tests need the `dev` extra.
"""

import json
import os
import re
import subprocess
import sys
import sysconfig
import tarfile
import time
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import tyro
from measuring import NERFSMITH, PYTHON, describe_machine, markdown_table

from nerfsmith.backend.runtime.processes import run_with_timeout, stderr_tail

ROOT = Path(__file__).resolve().parents[1]
OVERHEAD_SECONDS = 20  # of a benchmark: starting Python, warming up and scoring
TIMEOUT_MARGIN_SECONDS = 120  # compiling on a slow processor may take this much more than expected
SMALL_CARD_GIGABYTES = 4
TEST_PACKAGES = "gsply", "hypothesis", "playwright", "pytest-xdist"


@dataclass(frozen=True)
class Check:
    name: str
    seconds: float  # about how long it takes
    command: tuple[object, ...]
    summarise: Callable[[str], str]  # from the command's output to its cell of the table


def last_line(output: str) -> str:
    return output.strip().splitlines()[-1].strip("= ")


def summarise_quality(output: str) -> str:
    report = json.loads(last_line(output))
    return (
        f"{report['psnr']:.2f} dB, SSIM {report['ssim']:.3f}, {report['steps']:,} steps in {report['seconds']:.1f} s, "
        f"{1 / report['median_frame_seconds']:.0f} frames a second, {report['peak_gpu_bytes'] / 1e9:.1f} GB"
    )


def quality_check(dataset: Path, preset: str, seconds: int, gigabytes: int = 0) -> Check:
    options = "--preset", preset, "--seconds", seconds, "--device", "cuda", "--gpu-gigabytes", gigabytes
    name = f"`{preset}`, {dataset.name}, {seconds} s" + (f", within {gigabytes} GB" if gigabytes else "")
    views = ("--every", 8) if preset == "paper" else ()  # it takes seconds to render one
    command = sys.executable, ROOT / "benchmarks" / "quality.py", dataset, *options, *views
    return Check(name, seconds + OVERHEAD_SECONDS, command, summarise_quality)


def checks(synthetic: Path | None, photos: Path | None) -> Iterator[Check]:
    yield Check("`nerfsmith doctor`", 40, (*NERFSMITH, "doctor"), lambda _: "Passed")
    workers = min((os.cpu_count() or 1) // 2, 6)
    tests = "-m", "gpu and not slow", "-k", "not vulkan", "-q", "--numprocesses", workers, "--rootdir", ROOT
    yield Check("`pytest -m gpu`", 150, (*PYTHON, "-m", "pytest", *tests, ROOT / "tests" / "backend"), last_line)
    datasets = [dataset for dataset in (synthetic, photos) if dataset]
    if synthetic:
        yield quality_check(synthetic, "fast", 3)
    yield from (quality_check(dataset, "splats", 60) for dataset in datasets)
    if datasets:
        yield quality_check(datasets[-1], "splats", 30, SMALL_CARD_GIGABYTES)
        yield quality_check(datasets[0], "fast", 20, SMALL_CARD_GIGABYTES)
    if synthetic:
        yield from (quality_check(synthetic, preset, 15, SMALL_CARD_GIGABYTES) for preset in ("nerf", "paper"))
        yield quality_check(synthetic, "nerf", 300)
        command = sys.executable, ROOT / "benchmarks" / "precision.py", synthetic, "--device", "cuda"
        yield Check(f"`paper`, {synthetic.name}, float32 and mixed", 480 + OVERHEAD_SECONDS, command, last_line)


def run_checks(chosen: list[Check], seconds: float) -> tuple[list[list[str]], bool]:
    """Return the table's rows, and whether nothing failed. Each command's own output goes to stderr."""
    deadline, rows, passed = time.monotonic() + seconds, [], True
    for check in chosen:
        if check.seconds > (left := deadline - time.monotonic()):
            rows.append([check.name, "Not run, for lack of time"])
            continue
        process = run_with_timeout(list(map(str, check.command)), min(check.seconds + TIMEOUT_MARGIN_SECONDS, left))
        print(f"{check.name}\n{process.stdout}{process.stderr * bool(process.returncode)}", file=sys.stderr, flush=True)
        result = f"**Failed.** {stderr_tail(process)}" if process.returncode else check.summarise(process.stdout)
        rows.append([check.name, result.replace("|", r"\|")])
        passed &= not process.returncode
    return rows, passed


def write_pack(archive: Path, datasets: list[Path]) -> None:
    """Pack the source, the datasets and the libraries' wheels. The other machine brings its own torch."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    wanted = [each for each in project["dependencies"] if not each.startswith("torch")]
    wanted += ["setuptools", *TEST_PACKAGES]
    tracked = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")[:-1]
    with TemporaryDirectory() as wheels:
        subprocess.run([*PYTHON, "-m", "pip", "download", "--quiet", "--dest", wheels, *wanted], check=True)
        with tarfile.open(archive, "x") as tar:
            tar.add(wheels, "wheels")
            for name in tracked:
                tar.add(ROOT / name, f"nerfsmith/{name}")
            for dataset in datasets:
                tar.add(dataset, f"data/{dataset.name}")
    print(f"Unpack {archive} on a machine with Python {sysconfig.get_python_version()} and torch for CUDA, and run:\n")
    print("    pip install --no-index --find-links wheels -e ./nerfsmith", *TEST_PACKAGES)
    print("    python nerfsmith/benchmarks/gpu.py --synthetic data/... --photos data/...")


def main(
    synthetic: Path | None = None,
    photos: Path | None = None,
    minutes: float = 10,
    only: str = "",
    pack: Path | None = None,
) -> None:
    """Check and measure a GPU.

    Args:
        synthetic: A Realistic Synthetic folder, such as the paper's lego.
        photos: Photos with their poses, such as Mip-NeRF 360's garden.
        minutes: The most time to take.
        only: Run only the checks whose names match this regular expression.
        pack: Run nothing, but write this tar file for a machine with no internet, and this one's system and Python.
    """
    synthetic, photos = (dataset and dataset.resolve(strict=True) for dataset in (synthetic, photos))
    if pack:
        write_pack(pack, [dataset for dataset in (synthetic, photos) if dataset])
        return
    rows, passed = run_checks([each for each in checks(synthetic, photos) if re.search(only, each.name)], 60 * minutes)
    print(f"{describe_machine()}\n\n{markdown_table(['Check', 'Result'], rows)}")
    sys.exit(not passed)


if __name__ == "__main__":
    tyro.cli(main)

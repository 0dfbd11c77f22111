"""Train with default settings for a given time, then print held-out scores, frame time and memory as JSON.

    python benchmarks/quality.py DATASET --seconds 60 [--preset nerf] [--device cuda] [--gpu-gigabytes 7]

The seconds include loading the images and saving the run. They leave out starting Python and compiling the kernels,
which a short warm-up run does first. curve.py times whole commands.
"""

import json
import os
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tyro
from frames import frame_times
from tyro.conf import OmitArgPrefixes

from nerfsmith import evaluate, train
from nerfsmith.backend.config.train import Split, TrainSettings


def main(
    dataset: Path, /, settings: TrainSettings, split: Split = "test", every: int = 1, gpu_gigabytes: float = 0
) -> None:
    """Benchmark one run.

    Args:
        dataset: A Realistic Synthetic folder.
        split: The views to score and to time.
        every: Take only every so many of them. Up to 25 are timed, from camera to 8-bit RGBA in host memory.
        gpu_gigabytes: Cap the GPU's memory, to stand in for a smaller card.
    """
    import torch  # this must come after nerfsmith has set the environment variables that torch reads as it loads

    from nerfsmith.backend.runtime.devices import select_hardware
    from nerfsmith.backend.runtime.memory import GPU_LIMIT_VARIABLE

    if gpu_gigabytes:
        os.environ[GPU_LIMIT_VARIABLE] = str(gpu_gigabytes)
    hardware = select_hardware(settings.device)
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        train(
            dataset,
            folder,
            quiet=True,
            **vars(replace(settings, seconds=None, steps=60 if settings.has_networks else 500)),
        )
        started = time.monotonic()
        trained = train(dataset, folder, overwrite=True, **vars(settings))
        report: dict[str, Any] = {"hardware": hardware.description, "torch": torch.__version__}
        report |= {"preset": settings.preset, "seconds": time.monotonic() - started, "steps": trained["steps"]}
        scores = evaluate(folder, split=split, every=every, device=settings.device, quiet=True)
        report |= {key: scores[key] for key in ("psnr", "ssim", "views", "split", "size")}
        report |= frame_times(folder, split, min(scores["views"], 25), settings.device)
    if hardware.arch == "cuda":
        free, total = torch.cuda.mem_get_info()
        outside_torch = total - free - torch.cuda.memory_reserved()  # the driver's context and Quadrants
        report["peak_gpu_bytes"] = torch.cuda.max_memory_reserved() + outside_torch
    print(json.dumps(report))


if __name__ == "__main__":
    tyro.cli(main, config=(OmitArgPrefixes,))

"""Print how long a run's frames take, from camera to 8-bit RGBA in host memory, as JSON.

python benchmarks/frames.py RUN [--split test] [--frames 25] [--device cpu]
"""

import json
import statistics
import time
from pathlib import Path

import tyro

from nerfsmith.backend.config.train import Device, Split
from nerfsmith.backend.runtime.environment import prepare_environment


def frame_times(folder: Path, split: Split, frames: int, device: Device) -> dict[str, float]:
    from nerfsmith.backend.render.renderer import Renderer
    from nerfsmith.backend.runs.run import FIELD, Run
    from nerfsmith.backend.runtime.devices import select_hardware

    run = Run.open(folder)
    renderer, times = Renderer.from_run(run, select_hardware(device)), []
    views = run.read_cameras().splits[split][:frames]
    for view in [views[0], *views]:  # the extra first frame loads the kernels, and is not counted
        started = time.perf_counter()
        renderer.rgba(view.camera.downscaled(run.config.settings.downscale))
        times.append(time.perf_counter() - started)
    return {
        "median_frame_seconds": statistics.median(times[1:]),
        "slowest_frame_seconds": max(times[1:]),
        "field_bytes": (folder / FIELD).stat().st_size,
    }


def main(run: Path, /, split: Split = "test", frames: int = 25, device: Device = "auto") -> None:
    prepare_environment()
    print(json.dumps(frame_times(run, split, frames, device)))


if __name__ == "__main__":
    tyro.cli(main)

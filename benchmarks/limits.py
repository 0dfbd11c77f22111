"""Print how near the CPU's kernels come to this machine's limits of arithmetic and memory (its roofline), as JSON.

    python benchmarks/limits.py RUN

RUN is a `fast` run whose dataset is still in its place. It is not changed. Arithmetic counts the multiplications and
additions of interpolation, stepping and the colour MLP, against torch's float32 matrix product. Memory counts the
distinct feature rows of 32 batches or a frame, against torch gathering as many rows at random from the same table.
"""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import tyro

from nerfsmith.backend.runtime.environment import prepare_environment

BATCHES = 32
WARMUP_BATCHES = 150  # these are not timed. They let the pixel sampler learn where the errors are
FLOPS_PER_SAMPLE = 2 * 8 * 17  # to interpolate the density and 16 feature lanes from 8 vertices


def best_time(work: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def main(folder: Path, /) -> None:
    prepare_environment()
    import torch

    from nerfsmith.backend.core.rays import Rays, image_rays
    from nerfsmith.backend.fields.grid.field import GridField
    from nerfsmith.backend.fields.grid.marching import SampleBuffer, march_batch
    from nerfsmith.backend.io.dataset_loader import read_dataset
    from nerfsmith.backend.runs.run import Run
    from nerfsmith.backend.runtime.console import run_in_terminal
    from nerfsmith.backend.runtime.devices import select_hardware
    from nerfsmith.backend.train.job import load_images

    run, hardware, generator = Run.open(folder), select_hardware("cpu"), torch.Generator()
    (field, _), space = run.read_training(hardware), run.config.space
    assert isinstance(field, GridField)
    dataset, scene = run.as_trained(read_dataset(run.config.dataset)), run.config.scene
    assert scene is not None
    views = dataset.splits["train"]
    images = run_in_terminal(load_images(run.config.settings, dataset, scene, hardware), quiet=True)
    sampler, batches = field.create_sampler(images, {}), []
    for step in range(WARMUP_BATCHES + BATCHES):
        batches.append(sampler.draw(field.batch_size(1), step, generator))
        sampler.record_errors(field.fit_batch(batches[-1], 1, generator))
    batches, max_samples = batches[-BATCHES:], field.config.max_samples
    frame = space.warp_rays(image_rays(space.to_field(views[0].camera), space.near, space.far, hardware.device))
    square, table = torch.randn(2048, 2048), field.grid.features
    peak_flops = 2 * 2048**3 / best_time(lambda: square @ square)

    def utilisation(chunks: list[Rays], work: Callable[[], object], passes: int) -> dict[str, float]:
        """Time `work`, which processes the rays of `chunks`. `passes` is 1 for forward only, and 2 with backward."""
        operations, touched = 0, torch.zeros(len(table), dtype=torch.bool)
        for rays in chunks:
            buffer = SampleBuffer.empty(len(rays), max_samples, hardware.device)
            march_batch(field.grid, rays, torch.rand(len(rays)), field.march, buffer)
            touched[buffer.vertices.view(len(rays), -1, 8)[torch.arange(max_samples) < buffer.counts[:, None]]] = True
            operations += passes * int(
                FLOPS_PER_SAMPLE * buffer.counts.sum() + 2 * field.colour_mlp.numel() * (buffer.counts > 0).sum()
            )
        rows = touched.nonzero()[:, 0]
        rows, seconds = rows[torch.randperm(len(rows))], best_time(work)
        gather_seconds = best_time(partial(torch.index_select, table, 0, rows, out=table.new_empty(len(rows), 16)))
        rays_per_second = sum(map(len, chunks)) / seconds
        return {
            "rays_per_second": rays_per_second,
            "of_arithmetic": operations / seconds / peak_flops,
            "of_memory": gather_seconds / seconds,
        }

    frame_chunks = [frame[start : start + (1 << 14)] for start in range(0, len(frame), 1 << 14)]
    report = {
        "gigaflops": peak_flops / 1e9,
        "drawing": utilisation(frame_chunks, lambda: field.render_rays(frame), 1),
        "learning": utilisation(
            [b.rays for b in batches], lambda: [field.fit_batch(b, 1, generator) for b in batches], 2
        ),
    }
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    tyro.cli(main)

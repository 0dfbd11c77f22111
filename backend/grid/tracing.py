"""Marching a whole batch of rays, for work that goes on in torch."""

import quadrants as qd
from torch import Tensor

from ..kernel_types import Floats, Static
from ..rays import Rays
from .bricks import Index
from .lanes import WIDTH, Rows
from .marching import Stride, Tape, harmonics_of, march
from .volume import Volume


def trace(
    volume: Volume, rays: Rays, offsets: Tensor, stride: Stride, tape: Tape | None = None, shades: bool = True
) -> tuple[Tensor, Tensor]:
    """The shader's input [rays, 2 * WIDTH], and the mean t of what each ray met. A `tape` needs a track a ray."""
    inputs, depths = offsets.new_empty(len(rays) if shades else 1, 2 * WIDTH), offsets.new_empty(len(rays))
    if len(rays):
        tables = volume.layout.index, volume.log_density, volume.features
        outputs = inputs.view(-1, WIDTH), depths, tape or Tape.empty(1, 1, offsets.device)
        _trace(*tables, stride, rays.packed.flatten(), offsets, *outputs, shades, tape is not None)
    return inputs, depths


@qd.kernel(fastcache=True)
def _trace(
    index: Index,
    log_density: Floats,
    features: Rows,
    stride: Stride,
    rays: Floats,
    offsets: Floats,
    inputs: Rows,
    depths: Floats,
    tape: Tape,
    shades: Static,
    records: Static,
) -> None:
    qd.loop_config(block_dim=64)
    for ray in range(offsets.shape[0]):
        composite, depths[ray], count = march(
            index, log_density, features, stride, rays, ray, offsets[ray], tape, ray, shades, records
        )
        if qd.static(records):
            tape.counts[ray] = count
        if qd.static(shades):
            inputs[2 * ray], inputs[2 * ray + 1] = composite, harmonics_of(rays, ray)

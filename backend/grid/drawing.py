"""The kernels that only look at the grid."""

import functools
from collections.abc import Callable
from typing import Any

import quadrants as qd
from torch import Tensor

from ..kernel_types import Floats, vectors
from ..rays import Rays
from .bricks import Index
from .lanes import LAST, Rows
from .marching import RAY_WIDTH, Stride, Tape, march
from .shading import Shader, harmonics, shade
from .volume import Volume

DRAWN = 5  # numbers a ray: premultiplied colour, opacity, and the mean t of what it met


def draw(volume: Volume, shader: Shader, rays: Rays, stride: Stride) -> Tensor:
    """[rays, DRAWN]"""
    drawn, unused = rays.packed.new_empty(len(rays), DRAWN), Tape.empty(1, 1, rays.packed.device)
    if len(rays):
        tables = volume.layout.index, volume.log_density, volume.features, shader.table
        _draw_kernel(shader.width)(*tables, stride, rays.packed.flatten(), len(rays), unused, drawn.view(-1))
    return drawn


def record_samples(volume: Volume, rays: Rays, offsets: Tensor, stride: Stride, length: int) -> Tape:
    """A tape with the t and weight of each ray's samples."""
    tape = Tape.empty(len(rays), length, offsets.device, shades=False)
    _record(volume.layout.index, volume.log_density, volume.features, stride, rays.packed.flatten(), offsets, tape)
    return tape


@functools.cache
def _draw_kernel(shader_width: int) -> Callable[..., None]:
    Weights: Any = vectors(shader_width)

    @qd.kernel
    def draw_rays(
        index: Index,
        log_density: Floats,
        features: Rows,
        weights: Weights,
        stride: Stride,
        rays: Floats,
        count: int,
        tape: Tape,
        drawn: Floats,
    ) -> None:
        qd.loop_config(block_dim=256)
        for ray in range(count):
            composite, depth, _ = march(index, log_density, features, stride, rays, ray, 0.5, tape, 0, True, False)
            colour, opacity, at = qd.Vector.zero(qd.f32, 4), composite[LAST], RAY_WIDTH * ray
            if opacity > 0:
                colour, _first, _second = shade(
                    weights, composite, harmonics(rays[at + 8], rays[at + 9], rays[at + 10])
                )
            for channel in qd.static(range(3)):
                drawn[DRAWN * ray + channel] = colour[channel] * opacity
            drawn[DRAWN * ray + 3], drawn[DRAWN * ray + 4] = opacity, depth / qd.max(opacity, 1e-10)

    return draw_rays


@qd.kernel
def _record(
    index: Index, log_density: Floats, features: Rows, stride: Stride, rays: Floats, offsets: Floats, tape: Tape
) -> None:
    qd.loop_config(block_dim=64)
    for ray in range(offsets.shape[0]):
        _composite, _depth, count = march(
            index, log_density, features, stride, rays, ray, offsets[ray], tape, ray, False, True
        )
        tape.counts[ray] = count

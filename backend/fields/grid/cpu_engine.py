"""The CPU's engine. One thread takes a ray from marching to stepping, while all that it touched is in its cache.

A few threads rarely meet at a vertex, so they step it at once, with no gradient table. On some of a batch's rays they
note the shader's activations and their gradients, and its step is taken from those.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import quadrants as qd
import torch
from torch import Tensor

from ...core.field import Batch, RenderOutput
from ...core.optimisers import Adam
from ...core.rays import Rays
from ...data.pixel_samplers import NEIGHBOURS
from ...runtime.kernels import Floats, Fours, Static, vectors
from .colour_mlp import FIRST, INPUTS, SECOND, layers_of, shade, shade_backward
from .engine import BETA2, EPSILON, TAPE_LENGTH, Step
from .marching import Stride, Tape, harmonics_of, march
from .occupancy import Index
from .packet_marching import draw_in_step
from .simd import LAST, WIDTH, Rows
from .updates import Penalties, Rates, pull_density, step_features
from .voxel_grid import Volume

NOTED_RAYS = 1024  # of a batch


class RayByRay:
    def __init__(self, shader: Tensor) -> None:
        self.shader, self.width = shader, shader.shape[1]
        self.adam = Adam({"shader": shader}, BETA2, EPSILON)

    def draw(self, volume: Volume, rays: Rays, stride: Stride) -> RenderOutput:
        return draw_in_step(volume, self.shader, rays, stride)

    def learn(self, volume: Volume, batch: Batch, offsets: Tensor, step: Step) -> Tensor:
        count, shader = len(offsets), self.shader
        note_every = max(count // NOTED_RAYS, 1)
        notes = -(-count // note_every)
        ends, hidden = shader.new_empty(notes, 3 * WIDTH), shader.new_empty(notes, 4, self.width)
        tape, errors = Tape.empty(-(-count // NEIGHBOURS), TAPE_LENGTH, offsets.device), torch.empty_like(offsets)
        _learning_kernel(self.width)(
            self.width,
            *(volume.layout.index, volume.log_density, volume.features, volume.density_moments, volume.usage),
            *(shader, shader[SECOND:].T.contiguous(), shader[FIRST : FIRST + WIDTH].T.contiguous()),
            *(ends.view(-1, WIDTH), hidden.view(-1, self.width), note_every),
            *(batch.rays.packed.flatten(), offsets, batch.targets, batch.importance, errors, batch.depths),
            *(tape, step.stride, *batch.background, step.alpha_weight, step.penalties, step.rates),
        )
        with _one_thread():
            self._step_shader(ends, hidden, step.shader_rate)
        return errors

    def _step_shader(self, ends: Tensor, hidden: Tensor, rate: float) -> None:
        first, second, by_first, by_second = hidden.unbind(1)
        flows = (ends[:, :INPUTS], by_first), (first, by_second), (second, ends[:, INPUTS : INPUTS + 3])
        self.gradient = torch.zeros_like(self.shader)
        for (weight, bias), (inputs, by_outputs) in zip(layers_of(self.gradient), flows, strict=True):
            weight.copy_(by_outputs.T @ inputs)
            torch.sum(by_outputs, 0, out=bias)
        self.adam.step([self.gradient], rate)


@contextmanager
def _one_thread() -> Iterator[None]:
    """For work so small that waking torch's other threads takes longer than doing it."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@functools.cache
def _learning_kernel(shader_width: int) -> Callable[..., None]:
    Hidden: Any = vectors(shader_width)

    @qd.kernel(fastcache=True)
    def learn_rays(
        width: Static,  # the cache's key does not tell vectors of different lengths apart
        index: Index,
        log_density: Floats,
        features: Rows,
        moments: Floats,
        usage: Floats,
        shader: Hidden,
        back_to_first: Hidden,  # the shader's matrices, transposed
        back_to_features: Rows,
        noted_ends: Rows,
        noted_hidden: Hidden,
        note_every: int,
        rays: Floats,
        offsets: Floats,
        targets: Fours,
        importance: Floats,
        errors: Floats,
        depths: Floats,
        tape: Tape,
        stride: Stride,
        red: float,  # the background
        green: float,
        blue: float,
        alpha_weight: float,
        penalties: Penalties,
        rates: Rates,
    ) -> None:
        qd.loop_config(block_dim=1)
        for track in range(tape.counts.shape[0]):
            for ray in range(track * NEIGHBOURS, qd.min((track + 1) * NEIGHBOURS, offsets.shape[0])):
                composite, depths[ray], count = march(
                    index, log_density, features, stride, rays, ray, offsets[ray], tape, track, True, True
                )
                opacity, target, noted = composite[LAST], targets[ray], ray % note_every == 0
                background = qd.Vector([red, green, blue, 0.0])
                miss = (background - target) * qd.Vector([1.0, 1.0, 1.0, 0.0])
                if count > 0 or noted:
                    direction = harmonics_of(rays, ray)
                    colour, first, second = shade(shader, composite, direction)
                    miss = miss + (colour - background) * opacity
                    by_logits, scale = qd.Vector.zero(qd.f32, WIDTH), 2 * importance[ray]
                    for channel in qd.static(range(3)):
                        by_logits[channel] = scale * miss[channel] * opacity * colour[channel] * (1 - colour[channel])
                    pull, by_first, by_second = shade_backward(
                        shader, back_to_first, back_to_features, by_logits, first, second
                    )
                    by_alpha = qd.select(target[3] < 0, 0.0, alpha_weight * (opacity - target[3]))
                    by_opacity = scale * ((miss * (colour - background)).sum() + by_alpha)
                    pull = pull + qd.Vector.unit(WIDTH, LAST, qd.f32) * by_opacity
                    if noted:
                        note = ray // note_every
                        noted_ends[3 * note], noted_ends[3 * note + 1] = composite, direction
                        noted_ends[3 * note + 2] = by_logits
                        noted_hidden[4 * note], noted_hidden[4 * note + 1] = first, second
                        noted_hidden[4 * note + 2], noted_hidden[4 * note + 3] = by_first, by_second
                    pull_density(
                        tape, track, count, pull, log_density, log_density, moments, usage, penalties, rates, True
                    )
                    step_features(tape, track, count, pull, features, penalties, rates)
                errors[ray] = (miss * miss).sum() / 3

    return learn_rays

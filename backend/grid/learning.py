"""The training kernel. One thread takes a ray from marching to stepping, while all that it touched is in its cache."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import quadrants as qd
import torch
from torch import Tensor

from ..batches import NEIGHBOURS
from ..field import Batch
from ..kernel_types import Floats, vectors
from .bricks import Index
from .lanes import LAST, WIDTH, Rows
from .marching import RAY_WIDTH, Stride, Tape, march
from .shading import BY_FIRST, BY_SECOND, FIRST_OUT, SECOND_OUT, Shader, harmonics, shade, shade_backward
from .updates import Gradients, Penalties, Rates, add_feature_gradients, pull_density, step_features
from .volume import Volume

TAPE_LENGTH = 95  # odd, so that a GPU's tracks do not compete for the same cache sets


@dataclass(frozen=True)
class Loss:
    """Squared error of the colour on a background, and of the opacity where the alpha is known."""

    red: float
    green: float
    blue: float
    alpha_weight: float


@dataclass(frozen=True)
class Lesson:
    errors: Tensor  # [rays]: mean squared, of the colour
    shader_gradient: Tensor


def learn(
    volume: Volume,
    shader: Shader,
    batch: Batch,
    offsets: Tensor,
    stride: Stride,
    loss: Loss,
    penalties: Penalties,
    rates: Rates,
    noted_rays: int,
    into: Gradients | None,
) -> Lesson:
    """Add the grid's gradient `into` a table, or else step it in place. About `noted_rays` give the shader's."""
    count, device = len(offsets), offsets.device
    rays_a_track, note_every = 1 if into else NEIGHBOURS, max(count // noted_rays, 1)
    tape, notes = Tape.empty(-(-count // rays_a_track), TAPE_LENGTH, device), -(-count // note_every)
    ends, hidden = torch.empty(notes, 3 * WIDTH, device=device), torch.empty(4 * notes, shader.width, device=device)
    errors, pulls = torch.empty_like(offsets), torch.empty(count if into else 1, WIDTH, device=device)
    _learning_kernel(shader.width, into is None)(
        *(volume.layout.index, volume.log_density, volume.features, volume.density_moments, volume.usage),
        *((into.density, into.features) if into else (volume.log_density, volume.features)),
        *(shader.table, shader.back_to_features, ends.view(-1, WIDTH), hidden, note_every),
        *(batch.rays.packed.flatten(), offsets, batch.targets, batch.importance, errors, batch.depths),
        *(tape, pulls, stride, loss, penalties, rates),
    )
    return Lesson(errors, shader.gradient(ends, hidden))


@functools.cache
def _learning_kernel(shader_width: int, in_place: bool) -> Callable[..., None]:
    Hidden: Any = vectors(shader_width)
    Targets: Any = vectors(4)

    @qd.kernel
    def learn_rays(
        index: Index,
        log_density: Floats,
        features: Rows,
        density_moments: Floats,
        usage: Floats,
        density_target: Floats,  # the table itself if in place, else its gradient
        feature_target: Rows,
        weights: Hidden,
        back_to_features: Rows,
        noted_ends: Rows,
        noted_hidden: Hidden,
        note_every: int,
        rays: Floats,
        offsets: Floats,
        targets: Targets,
        importance: Floats,
        errors: Floats,
        depths: Floats,
        tape: Tape,
        pulls: Rows,
        stride: Stride,
        loss: Loss,
        penalties: Penalties,
        rates: Rates,
    ) -> None:
        rays_a_track = qd.static(NEIGHBOURS if in_place else 1)
        qd.loop_config(block_dim=qd.static(1 if in_place else 64))
        for track in range(tape.counts.shape[0]):
            for ray in range(track * rays_a_track, qd.min((track + 1) * rays_a_track, offsets.shape[0])):
                composite, depth, count = march(
                    index, log_density, features, stride, rays, ray, offsets[ray], tape, track, True, True
                )
                opacity, at, target = composite[LAST], RAY_WIDTH * ray, targets[ray]
                background, noted = qd.Vector([loss.red, loss.green, loss.blue, 0.0]), ray % note_every == 0
                miss = (background - target) * qd.Vector([1.0, 1.0, 1.0, 0.0])
                if count > 0 or noted:
                    direction = harmonics(rays[at + 8], rays[at + 9], rays[at + 10])
                    colour, first, second = shade(weights, composite, direction)
                    miss = miss + (colour - background) * opacity
                    by_logits, scale = qd.Vector.zero(qd.f32, WIDTH), 2 * importance[ray]
                    for channel in qd.static(range(3)):
                        by_logits[channel] = scale * miss[channel] * opacity * colour[channel] * (1 - colour[channel])
                    pull, by_first, by_second = shade_backward(weights, back_to_features, by_logits, first, second)
                    by_alpha = qd.select(target[3] < 0, 0.0, loss.alpha_weight * (opacity - target[3]))
                    pull = pull + qd.Vector.unit(WIDTH, LAST, qd.f32) * (
                        scale * ((miss * (colour - background)).sum() + by_alpha)
                    )
                    if noted:
                        note = ray // note_every
                        noted_ends[3 * note], noted_ends[3 * note + 1] = composite, direction
                        noted_ends[3 * note + 2] = by_logits
                        noted_hidden[4 * note + FIRST_OUT], noted_hidden[4 * note + SECOND_OUT] = first, second
                        noted_hidden[4 * note + BY_FIRST], noted_hidden[4 * note + BY_SECOND] = by_first, by_second
                    pull_density(
                        tape,
                        track,
                        count,
                        pull,
                        log_density,
                        density_target,
                        density_moments,
                        usage,
                        penalties,
                        rates,
                        in_place,
                    )
                    if qd.static(in_place):
                        step_features(tape, track, count, pull, features, penalties, rates)
                    else:
                        pulls[ray] = pull
                if qd.static(not in_place):
                    tape.counts[track] = count
                errors[ray], depths[ray] = (miss * miss).sum() / 3, depth / qd.max(opacity, 1e-10)

        if qd.static(not in_place):
            qd.loop_config(block_dim=64)
            for thread in range(offsets.shape[0] * WIDTH):
                ray, lane = thread // WIDTH, thread % WIDTH
                if lane < LAST:
                    add_feature_gradients(tape, ray, lane, pulls[ray][lane], features, feature_target, penalties, rates)

    return learn_rays

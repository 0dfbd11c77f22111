"""The backward kernels: from the gradient of a ray's composite to RMSProp steps on the vertices that it touched.

A few CPU threads rarely meet at a vertex, so they step it at once, with no gradient table and no sweep. A GPU's
threads meet all the time, so they add to a gradient table atomically and `apply_gradients` takes the step.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import quadrants as qd
import torch
from torch import Tensor

from ..kernel_types import Bytes, Floats, vectors
from .bricks import corner_share
from .marching import THICKNESS, TRANSMITTANCE, WEIGHT, WIDTH, Row, Rows, T, Tape, U, V, W
from .volume import Volume

SEEN_WEIGHT = 0.02  # a cell is seen once a sample in it has had this much weight


@dataclass(frozen=True)
class Penalties:
    """Weights of the losses that need no image."""

    spread: float  # of a ray's weight along it, which makes for thin surfaces and few samples
    # Of the variance among a cell's corners, in proportion to a sample's weight, which is held constant.
    density_roughness: float
    feature_roughness: float


@dataclass(frozen=True)
class Rates:
    density: float
    features: float
    # Second moments are decaying sums, not means: a new vertex takes long steps, which shorten as it is visited.
    decay: float
    density_epsilon: float
    feature_epsilon: float


@dataclass(frozen=True)
class Gradients:
    density: Tensor
    features: Tensor

    @classmethod
    def of(cls, volume: Volume) -> Self:
        return cls(torch.zeros_like(volume.log_density), torch.zeros_like(volume.features))


def backpropagate(
    volume: Volume,
    tape: Tape,
    gradient: Tensor,
    penalties: Penalties,
    rates: Rates,
    seen: Tensor,
    into: Gradients | None,
    lanes: int | None = None,
) -> None:
    """Take the `gradient` of the composite that `tape` recorded, and add it `into` a table or else step in place.

    `lanes` is how many features one thread handles. In place that is a whole row, as one vector. Otherwise one is
    best, so that a GPU's neighbouring threads add to neighbouring words. `seen` ([rows] bytes) is marked on the way.
    """
    lanes = lanes or (1 if into else WIDTH)
    density, features = (into.density, into.features) if into else (volume.log_density, volume.features)
    sources = gradient.view(-1, WIDTH), gradient.view(-1, lanes), volume.log_density, volume.features.view(-1, lanes)
    targets = density, features.view(-1, lanes), volume.density_moments, seen
    _backward_kernel(lanes, in_place=into is None)(tape, *sources, *targets, penalties, rates)


def apply_gradients(volume: Volume, gradients: Gradients, rates: Rates) -> None:
    """Step each touched vertex once, and clear its gradient."""
    _sweep(volume.log_density, volume.features, volume.density_moments, gradients.density, gradients.features, rates)


@qd.func
def _rmsprop(gradient_squared: float, moment: float, rate: float, decay: float, epsilon: float) -> tuple:
    """The factor from gradient to step, and the new moment."""
    moment = moment * decay + gradient_squared
    return -rate * qd.rsqrt(moment + epsilon), moment


@qd.func
def _step_density(log_density: Floats, moments: Floats, row: int, gradient: float, rates: Rates) -> None:
    factor, moment = _rmsprop(gradient * gradient, moments[row], rates.density, rates.decay, rates.density_epsilon)
    log_density[row] = log_density[row] + factor * gradient  # += would be atomic, and three times slower
    moments[row] = moment


@qd.func
def _step_features(features: Rows, row: int, gradient: Row, mean_square: float, rates: Rates) -> None:
    """One store writes the row, so a racing thread never sees a negative moment."""
    moment_lane = qd.Vector.unit(WIDTH, WIDTH - 1, qd.f32)
    factor, moment = _rmsprop(mean_square, features[row][WIDTH - 1], rates.features, rates.decay, rates.feature_epsilon)
    features[row] = (features[row] + factor * gradient) * (1 - moment_lane) + moment * moment_lane


@functools.cache
def _backward_kernel(lanes: int, in_place: bool) -> Callable[..., None]:
    groups = WIDTH // lanes
    Part: Any = vectors(lanes)

    @qd.kernel
    def backward(
        tape: Tape,
        gradient: Rows,  # of the composite, two rows a ray
        gradient_parts: Part,  # the same memory
        log_density: Floats,
        feature_parts: Part,
        density_target: Floats,  # the table itself if in place, else its gradient
        feature_target: Part,
        density_moments: Floats,
        seen: Bytes,
        penalties: Penalties,
        rates: Rates,
    ) -> None:
        qd.loop_config(block_dim=64)
        for ray in range(tape.counts.shape[0]):
            first, count = ray * tape.length, tape.counts[ray]
            # The distortion loss, sum of w_i w_j |t_i - t_j|, needs the weight and depth on each side of a sample.
            weight_balance, depth_balance, first_t = 0.0, 0.0, tape.samples[first][T]  # in front minus behind
            for slot in range(first, first + count):
                weight_balance += tape.samples[slot][WEIGHT]
                depth_balance += tape.samples[slot][WEIGHT] * (tape.samples[slot][T] - first_t)
            behind = 0.0
            for back in range(count):
                slot = first + count - 1 - back
                sample, rows = tape.samples[slot], tape.rows[slot]
                t, weight = sample[T] - first_t, sample[WEIGHT]
                by_weight = (gradient[2 * ray] * tape.features[slot]).sum()
                by_weight += 2 * penalties.spread * (t * weight_balance - depth_balance)
                weight_balance, depth_balance = weight_balance - 2 * weight, depth_balance - 2 * weight * t
                # Thickening a sample adds to its own weight and takes from all those behind it.
                by_log_density = (sample[TRANSMITTANCE] * by_weight - behind) * sample[THICKNESS]
                behind += weight * by_weight
                corners = qd.Vector([log_density[rows[corner]] for corner in qd.static(range(8))])
                roughness = (corners - corners.sum() / 8) * (weight * penalties.density_roughness / 4)
                for corner in qd.static(range(8)):
                    pull = corner_share(sample[U], sample[V], sample[W], corner) * by_log_density + roughness[corner]
                    if qd.static(in_place):
                        _step_density(density_target, density_moments, rows[corner], pull, rates)
                    else:
                        density_target[rows[corner]] += pull
                if weight > SEEN_WEIGHT:
                    seen[rows[0]] = qd.u8(1)

        qd.loop_config(block_dim=64)
        for thread in range(tape.counts.shape[0] * groups):
            ray, group = thread // groups, thread % groups
            is_feature = qd.Vector([float(group * lanes + lane < WIDTH - 1) for lane in qd.static(range(lanes))])
            pull = gradient_parts[2 * ray * groups + group] * is_feature
            pull_squared = (pull * pull).sum() / (WIDTH - 1)
            for slot in range(ray * tape.length, ray * tape.length + tape.counts[ray]):
                sample, rows = tape.samples[slot], tape.rows[slot]
                mean = feature_parts[rows[0] * groups + group] / 8
                for corner in qd.static(range(1, 8)):
                    mean = mean + feature_parts[rows[corner] * groups + group] / 8
                for corner in qd.static(range(8)):
                    part = rows[corner] * groups + group
                    share = corner_share(sample[U], sample[V], sample[W], corner) * sample[WEIGHT]
                    roughness = (
                        (feature_parts[part] - mean) * is_feature * (sample[WEIGHT] * penalties.feature_roughness / 4)
                    )
                    if qd.static(in_place):
                        _step_features(
                            feature_target, part, share * pull + roughness, share * share * pull_squared, rates
                        )
                    else:
                        for lane in qd.static(range(lanes)):  # there is no atomic addition of vectors
                            feature_target[part][lane] += share * pull[lane] + roughness[lane]

    return backward


@qd.kernel
def _sweep(
    log_density: Floats,
    features: Rows,
    density_moments: Floats,
    density_gradient: Floats,
    feature_gradient: Rows,
    rates: Rates,
) -> None:
    qd.loop_config(block_dim=256)
    for row in range(log_density.shape[0]):
        if density_gradient[row] != 0:
            pull = feature_gradient[row]
            _step_density(log_density, density_moments, row, density_gradient[row], rates)
            _step_features(features, row, pull, (pull * pull).sum() / (WIDTH - 1), rates)
            density_gradient[row] = 0.0
            feature_gradient[row] = qd.Vector.zero(qd.f32, WIDTH)

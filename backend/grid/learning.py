"""The backward kernels: from the gradient of a ray's composite to RMSProp steps on the vertices that it touched.

A few CPU threads rarely meet at a vertex, so they step it at once, with no gradient table and no sweep. A GPU's
threads meet all the time, so they add to a gradient table atomically and `apply_gradients` takes the step.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import quadrants as qd

from ..kernel_types import Bytes, Floats, vectors
from .bricks import corner_share
from .marching import THICKNESS, TRANSMITTANCE, WEIGHT, WIDTH, Row, Rows, T, Tape, U, V, W

SEEN_WEIGHT = 0.02  # a vertex is seen once a sample beside it has had this much weight


@dataclass(frozen=True)
class Rates:
    density: float
    features: float
    # Second moments are decaying sums, not means: a new vertex takes long steps, which shorten as it is visited.
    decay: float
    density_epsilon: float
    feature_epsilon: float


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
def _step_features(features: Rows, row: int, share: float, pull: Row, pull_squared: float, rates: Rates) -> None:
    """The gradient is share * pull. One store writes the row, so a racing thread never sees a negative moment."""
    moment_lane = qd.Vector.unit(WIDTH, WIDTH - 1, qd.f32)
    squared = share * share * pull_squared
    factor, moment = _rmsprop(squared, features[row][WIDTH - 1], rates.features, rates.decay, rates.feature_epsilon)
    features[row] = (features[row] + factor * share * pull) * (1 - moment_lane) + moment * moment_lane


@functools.cache
def backward_kernel(lanes: int, in_place: bool) -> Callable[..., None]:
    """`lanes` is how many features one thread handles: all of a row on a CPU, as one vector, and one on a GPU, so
    that neighbouring threads add to neighbouring words. `in_place` needs whole rows."""
    groups = WIDTH // lanes
    Part: Any = vectors(lanes)

    @qd.kernel
    def backward(
        tape: Tape,
        gradient: Rows,  # of the composite, two rows a ray
        gradient_parts: Part,  # the same memory
        spread_penalty: float,
        density_target: Floats,  # the table itself if in place, else its gradient
        feature_target: Part,
        density_moments: Floats,
        seen: Bytes,
        rates: Rates,
    ) -> None:
        qd.loop_config(block_dim=64)
        for ray in range(tape.counts.shape[0]):
            count = tape.counts[ray]
            # The distortion loss, sum of w_i w_j |t_i - t_j|, needs the weight and depth on each side of a sample.
            weight_balance, depth_balance = 0.0, 0.0  # in front minus behind
            for s in range(count):
                weight_balance += tape.samples[ray, s, WEIGHT]
                depth_balance += tape.samples[ray, s, WEIGHT] * (tape.samples[ray, s, T] - tape.samples[ray, 0, T])
            behind = 0.0
            for back in range(count):
                s = count - 1 - back
                t, weight = tape.samples[ray, s, T] - tape.samples[ray, 0, T], tape.samples[ray, s, WEIGHT]
                by_weight = (gradient[2 * ray] * tape.features[ray * tape.samples.shape[1] + s]).sum()
                by_weight += 2 * spread_penalty * (t * weight_balance - depth_balance)
                weight_balance, depth_balance = weight_balance - 2 * weight, depth_balance - 2 * weight * t
                # Thickening a sample adds to its own weight and takes from all those behind it.
                by_thickness = tape.samples[ray, s, TRANSMITTANCE] * by_weight - behind
                by_log_density = by_thickness * tape.samples[ray, s, THICKNESS]
                behind += weight * by_weight
                u, v, w = tape.samples[ray, s, U], tape.samples[ray, s, V], tape.samples[ray, s, W]
                for corner in qd.static(range(8)):
                    row, pull = tape.rows[ray, s, corner], corner_share(u, v, w, corner) * by_log_density
                    if qd.static(in_place):
                        _step_density(density_target, density_moments, row, pull, rates)
                    else:
                        density_target[row] += pull
                if weight > SEEN_WEIGHT:
                    for corner in qd.static(range(8)):
                        if seen[tape.rows[ray, s, corner]] == 0:  # reading first keeps the cache line shared
                            seen[tape.rows[ray, s, corner]] = qd.u8(1)

        qd.loop_config(block_dim=64)
        for thread in range(tape.counts.shape[0] * groups):
            ray, group = thread // groups, thread % groups
            is_feature = qd.Vector([float(group * lanes + lane < WIDTH - 1) for lane in qd.static(range(lanes))])
            pull = gradient_parts[2 * ray * groups + group] * is_feature
            pull_squared = (pull * pull).sum() / (WIDTH - 1)
            for s in range(tape.counts[ray]):
                u, v, w = tape.samples[ray, s, U], tape.samples[ray, s, V], tape.samples[ray, s, W]
                weight = tape.samples[ray, s, WEIGHT]
                for corner in qd.static(range(8)):
                    row, share = tape.rows[ray, s, corner], corner_share(u, v, w, corner) * weight
                    if qd.static(in_place):
                        _step_features(feature_target, row, share, pull, pull_squared, rates)
                    else:
                        feature_target[row * groups + group] += share * pull

    return backward


@qd.kernel
def apply_gradients(
    log_density: Floats,
    features: Rows,
    density_moments: Floats,
    density_gradient: Floats,
    feature_gradient: Rows,
    rates: Rates,
) -> None:
    """Step each touched vertex once, and clear its gradient."""
    qd.loop_config(block_dim=256)
    for row in range(log_density.shape[0]):
        if density_gradient[row] != 0:
            pull = feature_gradient[row]
            _step_density(log_density, density_moments, row, density_gradient[row], rates)
            _step_features(features, row, 1.0, pull, (pull * pull).sum() / (WIDTH - 1), rates)
            density_gradient[row] = 0.0
            feature_gradient[row] = qd.Vector.zero(qd.f32, WIDTH)

"""From the gradient of a ray's composite to RMSProp steps on the vertices that it touched."""

from dataclasses import dataclass

import quadrants as qd

from ...runtime.kernels import Floats, Static
from .marching import LOG_DENSITY, NEAREST, PATH, THICKNESS, TRANSMITTANCE, WEIGHT, T, Tape, recorded_rows
from .simd import LAST, Row, Rows, at_corners, lane_sum, with_last


@dataclass(frozen=True)
class Penalties:
    """Weights of the losses that need no image."""

    spread: float  # of a ray's weight along it, which makes for thin surfaces and few samples
    # Of the variance among a cell's corners about a sample, in proportion to its weight, which is held constant.
    density_roughness: float
    feature_roughness: float
    nearness: float = 0.0  # of weight at the camera, falling to nothing at `clearance`, where floaters would gather
    clearance: float = 1.0


@dataclass(frozen=True)
class Rates:
    density: float
    features: float
    # Second moments are decaying sums, not means: a new vertex takes long steps, which shorten as it is visited.
    decay: float
    density_epsilon: float
    feature_epsilon: float


@qd.func
def rmsprop(square: Static, moment: Static, rate: float, decay: float, epsilon: float) -> tuple:
    """The factor from gradient to step, and the new moment, for one vertex or for a vector of them."""
    new_moment = moment * decay + square
    return -rate / qd.sqrt(new_moment + epsilon), new_moment


@qd.func
def pull_density(
    tape: Tape,
    track: int,
    count: int,
    pull: Row,
    log_density: Floats,
    target: Floats,
    moments: Floats,
    usage: Floats,
    penalties: Penalties,
    rates: Rates,
    in_place: Static,
) -> None:
    """Walk a track backwards. `target` is `log_density` itself if `in_place`, else its gradient."""
    first, by_opacity, by_features = track * tape.length, pull[LAST], with_last(pull, 0.0)
    rate, decay, epsilon = rates.density, rates.decay, rates.density_epsilon
    # The distortion loss, sum of w_i w_j |s_i - s_j|, needs the weight and path on each side of a sample.
    weight_balance, path_balance = 0.0, 0.0  # in front minus behind
    for slot in range(first, first + count):
        weight_balance += tape.samples[8 * slot + WEIGHT]
        path_balance += tape.samples[8 * slot + WEIGHT] * tape.samples[8 * slot + PATH]
    behind = 0.0
    for back in range(count):
        slot = first + count - 1 - back
        path, weight = tape.samples[8 * slot + PATH], tape.samples[8 * slot + WEIGHT]
        terms = by_features * tape.features[slot]
        by_weight = by_opacity + lane_sum(terms) + 2 * penalties.spread * (path * weight_balance - path_balance)
        by_weight += penalties.nearness * qd.max(1 - tape.samples[8 * slot + T] / penalties.clearance, 0.0)
        weight_balance, path_balance = weight_balance - 2 * weight, path_balance - 2 * weight * path
        # Thickening a sample adds to its own weight and takes from all those behind it.
        by_thickness = tape.samples[8 * slot + TRANSMITTANCE] * by_weight - behind
        behind += weight * by_weight
        rows = recorded_rows(tape, slot)
        corners = at_corners(log_density, rows)
        roughness = (corners - tape.samples[8 * slot + LOG_DENSITY]) * (2 * weight * penalties.density_roughness)
        gradient = tape.shares[slot] * (by_thickness * tape.samples[8 * slot + THICKNESS] + roughness)
        nearest = tape.rows[8 * slot + int(tape.samples[8 * slot + NEAREST])]
        if qd.static(in_place):
            square, earlier = gradient * gradient, at_corners(moments, rows)
            factors, new_moments = rmsprop(square, earlier, rate, decay, epsilon)
            stepped = corners + factors * gradient
            for corner in qd.static(range(8)):
                target[rows[corner]], moments[rows[corner]] = stepped[corner], new_moments[corner]
            usage[nearest] = usage[nearest] + weight  # += would be atomic, and three times slower
        else:
            for corner in qd.static(range(8)):
                target[rows[corner]] += gradient[corner]
            usage[nearest] += weight


@qd.func
def feature_gradient(pull: Static, corner: Static, blend: Static, roughness: float):  # type: ignore[no-untyped-def]  # noqa: ANN201
    """Per unit of a corner's share in the ray, for one feature or for a row."""
    return pull + 2 * roughness * (corner - blend)


@qd.func
def step_features(
    tape: Tape, track: int, count: int, pull: Row, features: Rows, penalties: Penalties, rates: Rates
) -> None:
    """In place. One store writes a row, so a racing thread never sees a negative moment."""
    terms, roughness = with_last(pull * pull, 0.0), penalties.feature_roughness
    rate, decay, epsilon = rates.features, rates.decay, rates.feature_epsilon
    # Where the colour is right already, the second term keeps the smoothing from overshooting.
    mean_square = lane_sum(terms) / LAST + (4 * roughness * rate) ** 2
    for slot in range(track * tape.length, track * tape.length + count):
        rows, blend = recorded_rows(tape, slot), tape.features[slot]
        shares = tape.shares[slot] * tape.samples[8 * slot + WEIGHT]
        squares = shares * shares * mean_square
        earlier = qd.Vector([features[rows[corner]][LAST] for corner in qd.static(range(8))])
        factors, moments = rmsprop(squares, earlier, rate, decay, epsilon)
        steps = factors * shares
        for corner in qd.static(range(8)):
            row = features[rows[corner]]
            stepped = row + steps[corner] * feature_gradient(pull, row, blend, roughness)
            features[rows[corner]] = with_last(stepped, moments[corner])

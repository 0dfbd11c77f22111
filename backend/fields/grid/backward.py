"""The backward pass of `march` for one ray, with the gradients of `losses.py`, and RMSProp on the vertices."""

import quadrants as qd

from ...config.grid import LossWeights
from ...runtime.kernels import Floats, Static
from ...runtime.simd import Vec16, Vec16s, lane_sum
from .engine import RmsProp
from .marching import (
    DISTANCE,
    LOG_DENSITY,
    NEAREST_CORNER,
    OPTICAL_DEPTH,
    RAY_T,
    TRANSMITTANCE_AFTER,
    WEIGHT,
    SampleBuffer,
    sample_vertices,
)
from .simd import NUM_FEATURES, SPARE_LANE, gather_corners, with_spare_lane


@qd.func
def rmsprop_step(squared_grad: Static, moment: Static, lr: float, decay: float, epsilon: float) -> tuple:
    """Return the factor that turns a gradient into its step, and the new moment. This takes scalars or vectors."""
    new_moment = moment * decay + squared_grad
    return -lr / qd.sqrt(new_moment + epsilon), new_moment


@qd.func
def density_backward(
    buffer: SampleBuffer,
    row: int,
    count: int,
    grad_composite: Vec16,
    log_density: Floats,
    out: Floats,
    moments: Floats,
    accumulated_weight: Floats,
    losses: LossWeights,
    rmsprop: RmsProp,
    in_place: Static,
) -> None:
    """Propagate a ray's gradient to the log density, from its last sample to its first, and add up its weights.

    With `in_place`, `out` is `log_density` itself and takes an RMSProp step. Otherwise the gradient is added to `out`
    atomically, and `moments` is not used.
    """
    first, grad_opacity = row * buffer.capacity, grad_composite[SPARE_LANE]
    grad_features = with_spare_lane(grad_composite, 0.0)
    lr, decay, epsilon = rmsprop.density_lr, rmsprop.decay, rmsprop.density_epsilon
    # The distortion loss's gradient needs two sums, of w and of w * s, over the samples in front of the current one
    # minus those behind it. At the last sample, all are in front.
    signed_weight, signed_distance = 0.0, 0.0
    for slot in range(first, first + count):
        signed_weight += buffer.samples[8 * slot + WEIGHT]
        signed_distance += buffer.samples[8 * slot + WEIGHT] * buffer.samples[8 * slot + DISTANCE]
    grad_behind = 0.0  # the sum of weight * grad_weight over the samples behind the current one
    for back in range(count):
        slot = first + count - 1 - back
        distance, weight = buffer.samples[8 * slot + DISTANCE], buffer.samples[8 * slot + WEIGHT]
        terms = grad_features * buffer.features[slot]
        grad_weight = (
            grad_opacity + lane_sum(terms) + 2 * losses.distortion * (distance * signed_weight - signed_distance)
        )
        grad_weight += losses.near_camera * qd.max(1 - buffer.samples[8 * slot + RAY_T] / losses.near_camera_range, 0.0)
        signed_weight, signed_distance = signed_weight - 2 * weight, signed_distance - 2 * weight * distance
        # More optical depth adds to a sample's own weight, and takes from the weights of all the samples behind it.
        grad_optical_depth = buffer.samples[8 * slot + TRANSMITTANCE_AFTER] * grad_weight - grad_behind
        grad_behind += weight * grad_weight
        vertices = sample_vertices(buffer, slot)
        corners = gather_corners(log_density, vertices)
        grad_smoothness = (corners - buffer.samples[8 * slot + LOG_DENSITY]) * (2 * weight * losses.density_smoothness)
        grad = buffer.trilinear_weights[slot] * (
            grad_optical_depth * buffer.samples[8 * slot + OPTICAL_DEPTH] + grad_smoothness
        )
        nearest = buffer.vertices[8 * slot + int(buffer.samples[8 * slot + NEAREST_CORNER])]
        if qd.static(in_place):
            squared_grad, old_moments = grad * grad, gather_corners(moments, vertices)
            factors, new_moments = rmsprop_step(squared_grad, old_moments, lr, decay, epsilon)
            stepped = corners + factors * grad
            for corner in qd.static(range(8)):
                out[vertices[corner]], moments[vertices[corner]] = stepped[corner], new_moments[corner]
            # Quadrants 1.3 would make += atomic, which is three times slower.
            accumulated_weight[nearest] = accumulated_weight[nearest] + weight
        else:
            for corner in qd.static(range(8)):
                qd.atomic_add(out[vertices[corner]], grad[corner])
            qd.atomic_add(accumulated_weight[nearest], weight)


@qd.func
def feature_gradient(grad_composite: Static, corner: Static, interpolated: Static, smoothness: float):  # type: ignore[no-untyped-def]  # noqa: ANN201
    """Return a corner's gradient, before it is multiplied by its trilinear weight and the sample's rendering weight.

    This takes one feature or a vector of them.
    """
    return grad_composite + 2 * smoothness * (corner - interpolated)


@qd.func
def step_features(
    buffer: SampleBuffer,
    row: int,
    count: int,
    grad_composite: Vec16,
    features: Vec16s,
    losses: LossWeights,
    rmsprop: RmsProp,
) -> None:
    """Step the features that a ray read, in place. A vertex's 15 features share one moment.

    A vertex is written with a single store, so a racing thread never reads a half-written, negative moment.
    """
    terms, smoothness = with_spare_lane(grad_composite * grad_composite, 0.0), losses.feature_smoothness
    lr, decay, epsilon = rmsprop.feature_lr, rmsprop.decay, rmsprop.feature_epsilon
    # Unlike the batched engines, this moment leaves out the smoothness gradient. The second term takes its place: where
    # the colour gradient is zero, it keeps a corner from moving more than half way to the interpolated value.
    mean_square = lane_sum(terms) / NUM_FEATURES + (4 * smoothness * lr) ** 2
    for slot in range(row * buffer.capacity, row * buffer.capacity + count):
        vertices, interpolated = sample_vertices(buffer, slot), buffer.features[slot]
        weights = buffer.trilinear_weights[slot] * buffer.samples[8 * slot + WEIGHT]
        squared_grads = weights * weights * mean_square
        old_moments = qd.Vector([features[vertices[corner]][SPARE_LANE] for corner in qd.static(range(8))])
        factors, moments = rmsprop_step(squared_grads, old_moments, lr, decay, epsilon)
        steps = factors * weights
        for corner in qd.static(range(8)):
            value = features[vertices[corner]]
            stepped = value + steps[corner] * feature_gradient(grad_composite, value, interpolated, smoothness)
            features[vertices[corner]] = with_spare_lane(stepped, moments[corner])

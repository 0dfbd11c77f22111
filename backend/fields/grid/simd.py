"""The grid's arithmetic on SIMD vectors.

Vectors of 8 hold a number for each corner of a voxel. Vectors of 16 hold features, and fill one cache line: 15
features, and a spare last lane. In the grid's table the spare lane holds the features' RMSProp moment. In a ray's
composited features it holds the ray's opacity.
"""

import quadrants as qd

from ...runtime.kernels import Floats
from ...runtime.simd import LANES, IVec8, Vec8, Vec16, Vec16s

NUM_FEATURES = SPARE_LANE = LANES - 1


@qd.func
def with_spare_lane(vector: Vec16, value: float) -> Vec16:
    spare = qd.Vector.unit(LANES, SPARE_LANE, qd.f32)
    return vector * (1 - spare) + value * spare


@qd.func
def gather_corners(table: Floats, vertices: IVec8) -> Vec8:
    return qd.Vector([table[vertices[corner]] for corner in qd.static(range(8))])


@qd.func
def interpolate_features(table: Vec16s, vertices: IVec8, weights: Vec8) -> Vec16:
    # Two partial sums let the CPU work on both at once.
    low, high = weights[0] * table[vertices[0]], weights[4] * table[vertices[4]]
    for c in qd.static(range(1, 4)):
        low, high = low + weights[c] * table[vertices[c]], high + weights[4 + c] * table[vertices[4 + c]]
    return low + high


@qd.func
def fast_exp(x: float) -> float:
    """Approximate exp(x) within a relative 1e-5, for x from -80 to 80.

    A call to the C library would make the compiler spill every vector register.
    """
    log2 = qd.math.clamp(x, -80.0, 80.0) * 1.44269504
    exponent = qd.floor(log2 + 0.5)
    f = log2 - exponent
    low, high = 1 + 0.69314718 * f, 0.24022238 + 0.05550484 * f + f * f * (0.00967171 + 0.00133344 * f)
    return (low + f * f * high) * qd.bit_cast((int(exponent) + 127) << 23, qd.f32)

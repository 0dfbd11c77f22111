"""Rows of features as kernels hold them, and arithmetic that keeps to whole vectors."""

from typing import Any

import quadrants as qd

from ...runtime.kernels import Floats, Static, vectors
from .occupancy import Corners, Eight

# A row is one cache line: 15 features, and a last lane that holds their second moment in a table, or opacity on a ray.
WIDTH = 16
LAST = WIDTH - 1
Row: Any = qd.types.vector(WIDTH, qd.f32)
Rows: Any = vectors(WIDTH)


@qd.func
def lane_sum(vector: Static) -> float:
    """By halves. `Vector.sum` would add one lane at a time."""
    total = 0.0
    if qd.static(vector.n <= 4):
        total = vector.sum()
    else:
        low = qd.Vector([vector[lane] for lane in qd.static(range(vector.n // 2))])
        high = qd.Vector([vector[vector.n // 2 + lane] for lane in qd.static(range(vector.n // 2))])
        halves = low + high
        total = lane_sum(halves)
    return total


@qd.func
def with_last(row: Row, last: float) -> Row:
    last_lane = qd.Vector.unit(WIDTH, LAST, qd.f32)
    return row * (1 - last_lane) + last * last_lane


@qd.func
def at_corners(table: Floats, rows: Corners) -> Eight:
    return qd.Vector([table[rows[corner]] for corner in qd.static(range(8))])


@qd.func
def blend_rows(table: Rows, rows: Corners, shares: Eight) -> Row:
    low, high = shares[0] * table[rows[0]], shares[4] * table[rows[4]]  # two sums, which do not wait for each other
    for corner in qd.static(range(1, 4)):
        low, high = low + shares[corner] * table[rows[corner]], high + shares[4 + corner] * table[rows[4 + corner]]
    return low + high


@qd.func
def quick_exp(x: float) -> float:
    """Within 1e-5 for x from -80 to 80. A call to the C library would cost every vector register its value."""
    octaves = qd.math.clamp(x, -80.0, 80.0) * 1.44269504
    whole = qd.floor(octaves + 0.5)
    f = octaves - whole
    low, high = 1 + 0.69314718 * f, 0.24022238 + 0.05550484 * f + f * f * (0.00967171 + 0.00133344 * f)
    return (low + f * f * high) * qd.bit_cast((int(whole) + 127) << 23, qd.f32)

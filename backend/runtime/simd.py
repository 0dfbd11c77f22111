"""The vector types of the kernels, and operations across their lanes that compile to SIMD instructions on a CPU.

A lane is one element of a vector. Quadrants can neither cast a vector nor take its `abs`, so some of these go by lanes,
which the compiler joins up again.
"""

from typing import Any

import quadrants as qd

from .kernels import Static, vectors

LANES = 16

# The plural of each type is an array of such vectors.
Vec16: Any = qd.types.vector(LANES, qd.f32)
Vec16s: Any = vectors(LANES)
Vec8: Any = qd.types.vector(8, qd.f32)
Vec8s: Any = vectors(8)
IVec8: Any = qd.types.vector(8, qd.i32)
IVec8s: Any = vectors(8, qd.i32)


@qd.func
def lane_sum(vector: Static) -> float:
    """Sum a vector by repeatedly adding its halves. `Vector.sum` would add one lane at a time."""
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
def lane_sums(rows: Static) -> Vec16:
    """Return the sums of up to 16 vectors as the lanes of one. That takes a third of the work of summing each."""
    eighths = [_fold(rows, pair) for pair in qd.static(range((len(rows) + 1) // 2))]
    quarters = [_fold(eighths, pair) for pair in qd.static(range((len(eighths) + 1) // 2))]
    halves = [_fold(quarters, pair) for pair in qd.static(range((len(quarters) + 1) // 2))]
    return _fold(halves, 0)


@qd.func
def _fold(rows: Static, pair: Static) -> Vec16:
    first, second = rows[2 * pair], rows[qd.static(min(2 * pair + 1, len(rows) - 1))]
    return _alternate_lanes(first, second, 0) + _alternate_lanes(first, second, 1)


@qd.func
def transpose(rows: Static) -> Any:
    """Transpose 16 vectors, by four rounds of a perfect unshuffle."""
    first = [_alternate_lanes(rows[2 * n % LANES], rows[2 * n % LANES + 1], n // 8) for n in qd.static(range(LANES))]
    second = [_alternate_lanes(first[2 * n % LANES], first[2 * n % LANES + 1], n // 8) for n in qd.static(range(LANES))]
    third = [
        _alternate_lanes(second[2 * n % LANES], second[2 * n % LANES + 1], n // 8) for n in qd.static(range(LANES))
    ]
    return [_alternate_lanes(third[2 * n % LANES], third[2 * n % LANES + 1], n // 8) for n in qd.static(range(LANES))]


@qd.func
def _alternate_lanes(first: Vec16, second: Vec16, start: Static) -> Vec16:
    return qd.Vector([each[lane] for each in qd.static((first, second)) for lane in qd.static(range(start, LANES, 2))])


@qd.func
def to_floats(numbers: Static) -> Any:
    return qd.Vector([float(numbers[lane]) for lane in qd.static(range(numbers.n))])

"""The shader inside a kernel, for one ray. `shader.py` has the table's layout."""

import quadrants as qd

from ..kernel_types import Static
from .lanes import WIDTH, Row, Rows, lane_sum, quick_exp
from .shader import FIRST, FIRST_BIAS, OUTPUT, OUTPUT_BIAS, SECOND, SECOND_BIAS


@qd.func
def _product(table: Static, first_row: int, inputs: Static):  # type: ignore[no-untyped-def]  # noqa: ANN202
    """The sum of the rows from `first_row` on, each times its input. Its width is the table's."""
    even, odd = table[first_row] * inputs[0], table[first_row + 1] * inputs[1]  # which do not wait for each other
    for pair in range(1, inputs.n // 2):
        even = even + table[first_row + 2 * pair] * inputs[2 * pair]
        odd = odd + table[first_row + 2 * pair + 1] * inputs[2 * pair + 1]
    return even + odd


@qd.func
def shade(table: Static, composite: Row, direction: Row) -> tuple:
    """Straight colour, and the two hidden layers."""
    first = table[FIRST_BIAS] + _product(table, FIRST, composite) + _product(table, FIRST + WIDTH, direction)
    first = qd.max(first, 0.0)
    second = qd.max(table[SECOND_BIAS] + _product(table, SECOND, first), 0.0)
    colour = qd.Vector.zero(qd.f32, 4)
    for channel in qd.static(range(3)):
        terms = second * table[OUTPUT + channel]
        logit = composite[channel] + table[OUTPUT_BIAS][channel] + lane_sum(terms)
        colour[channel] = 1 / (1 + quick_exp(-logit))
    return colour, first, second


@qd.func
def shade_backward(
    table: Static, back_to_first: Static, back_to_features: Rows, by_logits: Row, first: Static, second: Static
) -> tuple:
    """The gradients of the composite and of the two hidden layers."""
    by_second = table[OUTPUT] * by_logits[0] + table[OUTPUT + 1] * by_logits[1] + table[OUTPUT + 2] * by_logits[2]
    by_second = by_second * qd.min(second * 1e20, 1.0)  # ReLU's slope, as vectors cannot be compared
    by_first = _product(back_to_first, 0, by_second) * qd.min(first * 1e20, 1.0)
    return by_logits + _product(back_to_features, 0, by_first), by_first, by_second

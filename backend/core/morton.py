"""Morton (Z-order) codes. Points that are sorted by these lie mostly near their neighbours in the list."""

import quadrants as qd
import torch
from torch import Tensor

from ..runtime.kernels import Floats2, Ints


@qd.func
def morton_code(x: float, y: float, z: float) -> int:
    """The point is in a field's coordinates, in which the subject is about one unit in radius."""
    scale = 511 / (1 + qd.max(abs(x), abs(y), abs(z)))  # fits all of space into 10 bits an axis
    i, j, k = int(x * scale + 512) & 1023, int(y * scale + 512) & 1023, int(z * scale + 512) & 1023
    return _spread_bits(i) << 2 | _spread_bits(j) << 1 | _spread_bits(k)


def morton_order(points: Tensor) -> Tensor:
    """Return the indices that sort points [n, 3] along the curve."""
    codes = points.new_empty(len(points), dtype=torch.int32)
    _encode(points.contiguous(), codes)
    return codes.argsort(stable=True)


@qd.func
def _spread_bits(number: int) -> int:
    """Put two zero bits between each of a number's 10 bits."""
    number = (number | number << 16) & 0x030000FF
    number = (number | number << 8) & 0x0300F00F
    number = (number | number << 4) & 0x030C30C3
    return (number | number << 2) & 0x09249249


@qd.kernel(fastcache=True)
def _encode(points: Floats2, codes: Ints) -> None:
    qd.loop_config(block_dim=512)
    for n in range(codes.shape[0]):
        codes[n] = morton_code(points[n, 0], points[n, 1], points[n, 2])

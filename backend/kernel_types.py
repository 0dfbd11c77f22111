"""Short names for the array types that kernels take. Torch tensors pass as these without a copy.

Kernel functions that return several values are annotated with a bare `tuple`: Quadrants fails on a subscripted one.
"""

from typing import Any

import quadrants as qd

Floats: Any = qd.types.NDArray[qd.f32, 1]
Floats2: Any = qd.types.NDArray[qd.f32, 2]
Ints: Any = qd.types.NDArray[qd.i32, 1]
Ints2: Any = qd.types.NDArray[qd.i32, 2]
Ints3: Any = qd.types.NDArray[qd.i32, 3]
Bytes: Any = qd.types.NDArray[qd.u8, 1]
Bytes3: Any = qd.types.NDArray[qd.u8, 3]
Static: Any = qd.template()  # fixed when the kernel is compiled


def vectors(width: int, scalar: Any = qd.f32) -> Any:
    """A [count, width] tensor, read a whole row at a time."""
    return qd.types.ndarray(dtype=qd.types.vector(width, scalar), ndim=1)


Fours: Any = vectors(4)

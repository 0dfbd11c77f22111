"""The types of the arguments of Quadrants kernels.

Torch tensors pass as these array types without a copy. A kernel function that returns several values is annotated with
a bare `tuple`, because Quadrants fails on a subscripted one.

Every kernel must take at least one tensor directly. If all its tensors are in frozen dataclasses, Quadrants remembers
the launch by the arguments' ids, and gives the old pointers to a later dataclass that happens to have the same id.
"""

from typing import Any

import quadrants as qd

from .dataclass_arguments import use_annotated_types

use_annotated_types()


def vectors(width: int, scalar: Any = qd.f32) -> Any:
    """The type of a [count, width] tensor that a kernel reads a whole row at a time."""
    return qd.types.ndarray(dtype=qd.types.vector(width, scalar), ndim=1)


Floats: Any = qd.types.NDArray[qd.f32, 1]
Floats2: Any = qd.types.NDArray[qd.f32, 2]
Ints: Any = qd.types.NDArray[qd.i32, 1]
Ints2: Any = qd.types.NDArray[qd.i32, 2]
Ints3: Any = qd.types.NDArray[qd.i32, 3]
Bytes: Any = qd.types.NDArray[qd.u8, 1]
Bytes3: Any = qd.types.NDArray[qd.u8, 3]
Fours: Any = vectors(4)
Static: Any = qd.template()  # fixed when the kernel is compiled

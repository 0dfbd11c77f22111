"""Support for Quadrants kernels: the types of their arguments, and the folder that caches them once compiled.

Torch tensors pass as these array types without a copy. A kernel function that returns several values is annotated with
a bare `tuple`, because Quadrants fails on a subscripted one.
"""

import functools
import hashlib
import warnings
from pathlib import Path
from typing import Any

import quadrants as qd
from quadrants.lang.impl import default_cfg

PACKAGE = Path(__file__).parents[2]
# These have no kernels, but kernels read their constants. A test finds any that is missing here.
CONSTANT_SOURCES = ("backend/fields/grid/bitsets.py",)
CACHE_ROOT = Path(default_cfg().offline_cache_file_path).parent / "nerfsmith"

# Quadrants warns that its cache does not notice when a constant changes. `kernel_cache` does notice.
warnings.filterwarnings("ignore", r".*\[PURE\.VIOLATION\]")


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


def kernel_sources() -> list[Path]:
    """Every file that a compiled kernel depends on."""
    with_kernels = (path for path in (PACKAGE / "backend").rglob("*.py") if b"import quadrants" in path.read_bytes())
    return sorted([*with_kernels, *(PACKAGE / name for name in CONSTANT_SOURCES)])


@functools.cache
def kernel_cache() -> Path:
    """The cache folder. It is named after a hash of `kernel_sources`, so an edit never loads a stale kernel."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in kernel_sources()))
    return CACHE_ROOT / digest.hexdigest()[:16]

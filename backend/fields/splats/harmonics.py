"""Real spherical harmonics up to degree 3, in the order and with the signs of 3D Gaussian splatting.

The functions use only arithmetic, so the same code serves torch tensors and, when a kernel calls it, SIMD vectors.
"""

from typing import Any

MAX_DEGREE = 3
NUM_COEFFICIENTS = (MAX_DEGREE + 1) ** 2
DC = 0.28209479177387814  # the harmonic of degree 0. A colour is 0.5 + DC × the first coefficient + the other terms


def sh_basis(x: Any, y: Any, z: Any) -> list[Any]:
    """Return the 15 harmonics of degrees 1 to 3 for the unit direction from the camera to a Gaussian."""
    xx, yy, zz = x * x, y * y, z * z
    return [
        -0.4886025119029199 * y,
        0.4886025119029199 * z,
        -0.4886025119029199 * x,
        1.0925484305920792 * x * y,
        -1.0925484305920792 * y * z,
        0.31539156525252005 * (3 * zz - 1),
        -1.0925484305920792 * x * z,
        0.5462742152960396 * (xx - yy),
        -0.5900435899266435 * y * (3 * xx - yy),
        2.890611442640554 * x * y * z,
        -0.4570457994644658 * y * (5 * zz - 1),
        0.3731763325901154 * z * (5 * zz - 3),
        -0.4570457994644658 * x * (5 * zz - 1),
        1.445305721320277 * z * (xx - yy),
        -0.5900435899266435 * x * (xx - 3 * yy),
    ]

"""OpenCV's model of lens distortion, on normalised image coordinates [..., 2] with y down.

The coefficients are in OpenCV's order, `k1, k2, p1, p2, k3, k4, k5, k6`, and those left off the end are zero. A ninth,
`k8`, extends the numerator as Metashape and nerfstudio do, which call it k4. At radius r, the radial factor is

    (1 + k1 r² + k2 r⁴ + k3 r⁶ + k8 r⁸) / (1 + k4 r² + k5 r⁴ + k6 r⁶)
"""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

Distortion = tuple[float, ...]

COEFFICIENTS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6", "k8")
DENOMINATOR = ("k4", "k5", "k6")
MAX_NEWTON_STEPS = 30
MAX_RADIUS = 20.0  # This is 87° from the axis. The model is not trusted any farther out.


def distortion_from(values: Mapping[str, float]) -> Distortion:
    """Return the named coefficients in order. There are at least four, and no zeros at the end beyond those."""
    coefficients = [float(values.get(name, 0)) for name in COEFFICIENTS]
    while len(coefficients) > 4 and coefficients[-1] == 0:
        coefficients.pop()
    return tuple(coefficients)


def named_coefficients(distortion: Distortion) -> dict[str, float]:
    """Return all the coefficients by name, in order."""
    return dict.fromkeys(COEFFICIENTS, 0.0) | dict(zip(COEFFICIENTS, distortion, strict=False))


def distort(distortion: Distortion, points: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.stack(_distort(distortion, points[..., 0], points[..., 1])[:2], -1) if any(distortion) else points


def undistort(distortion: Distortion, observed: NDArray[np.float64]) -> NDArray[np.float64]:
    """Invert `distort` by Newton's method, halving any step that crosses the fold or does not lower the error.

    A point that the lens cannot reach gets a finite answer near the fold.
    """
    if not any(distortion):
        return observed
    target_x, target_y, limit = observed[..., 0], observed[..., 1], fold(tuple(distortion))[0]
    x, y, step_x, step_y = np.zeros_like(target_x), np.zeros_like(target_y), target_x, target_y
    error = np.abs(target_x) + np.abs(target_y)
    with np.errstate(all="ignore"):
        for _ in range(MAX_NEWTON_STEPS):
            trial_x, trial_y = x + step_x, y + step_y
            u, v, xx, xy, yy = _distort(distortion, trial_x, trial_y)
            miss_x, miss_y, determinant = target_x - u, target_y - v, xx * yy - xy * xy
            trial_error = np.abs(miss_x) + np.abs(miss_y)
            better = (trial_error <= error) & (determinant > 0) & (trial_x**2 + trial_y**2 <= limit**2)
            x, y, error = np.where(better, [trial_x, trial_y, trial_error], [x, y, error])
            if error.max(initial=0) < 1e-10:
                break
            step_x = np.where(better, (yy * miss_x - xy * miss_y) / determinant, step_x / 2)
            step_y = np.where(better, (xx * miss_y - xy * miss_x) / determinant, step_y / 2)
    return np.stack([x, y], -1)


@lru_cache(4096)
def fold(distortion: Distortion) -> tuple[float, float]:
    """Return the radius at which points stop moving outwards in the image, before and after radial distortion."""
    radii = np.geomspace(0.01, MAX_RADIUS, 2000)
    with np.errstate(all="ignore"):
        distorted = radii * _radial(distortion, radii**2)[0]
        last = np.argmin(np.append(np.diff(distorted) > 0, False))
    return float(radii[last]), float(distorted[last])


def _radial(distortion: Distortion, r2: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the radial factor, and its derivative by the squared radius."""
    k1, k2, _, _, k3, k4, k5, k6, k8 = named_coefficients(distortion).values()
    denominator = 1 + r2 * (k4 + r2 * (k5 + r2 * k6))
    factor = (1 + r2 * (k1 + r2 * (k2 + r2 * (k3 + r2 * k8)))) / denominator
    slope = k1 + r2 * (2 * k2 + r2 * (3 * k3 + r2 * 4 * k8)) - factor * (k4 + r2 * (2 * k5 + r2 * 3 * k6))
    return factor, slope / denominator


def _distort(distortion: Distortion, x: NDArray[np.float64], y: NDArray[np.float64]) -> tuple[NDArray[np.float64], ...]:
    """Return the distorted x and y, and then the entries xx, xy and yy of the Jacobian, which is symmetric."""
    (p1, p2), r2 = distortion[2:4], x * x + y * y
    factor, slope = _radial(distortion, r2)
    return (
        x * factor + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
        y * factor + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
        factor + 2 * slope * x * x + 2 * p1 * y + 6 * p2 * x,
        2 * (slope * x * y + p1 * x + p2 * y),
        factor + 2 * slope * y * y + 2 * p2 * x + 6 * p1 * y,
    )

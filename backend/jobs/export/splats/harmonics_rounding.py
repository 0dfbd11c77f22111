"""Rounding harmonics coarsely, with little change to the colours that the training cameras see.

Cameras see a splat from only some directions, and over those the harmonics are not independent. So the coefficients are
rounded one at a time, and those that remain make up for each error. This is Babai's nearest-plane algorithm.
"""

import numpy as np
from numpy.typing import NDArray

from .....datasets.cameras import Array, Camera
from ....fields.splats.harmonics import NUM_COEFFICIENTS
from .transform import harmonics_at

MAX_CAMERAS, MAX_SPLATS = 64, 500  # that are sampled for their viewing directions
UNSEEN_WEIGHT = 0.05  # of an error in any direction at all, relative to one in the directions that the cameras have


def error_feedback(centres: Array, cameras: list[Camera]) -> Array:
    """Return the upper triangle [16, 16] whose row k says how the errors of later coefficients shift coefficient k."""
    centres, cameras = centres[:: -(-len(centres) // MAX_SPLATS)], cameras[:: -(-len(cameras) // MAX_CAMERAS)]
    rays = np.vstack([centres[camera.sees(centres)] - camera.position for camera in cameras])
    basis = harmonics_at(rays / np.linalg.norm(rays, axis=1, keepdims=True))
    # Over the whole sphere, the harmonics are orthonormal, and the first term would be the identity.
    gram = 4 * np.pi * basis.T @ basis / max(len(basis), 1) + UNSEEN_WEIGHT * np.eye(NUM_COEFFICIENTS)
    factor = np.linalg.cholesky(gram).T
    return np.asarray(factor / factor.diagonal()[:, None])


def rounded_harmonics(harmonics: NDArray[np.float32], steps: Array, feedback: Array) -> NDArray[np.float32]:
    """Round all but the first of the coefficients [n, 16, 3] to multiples of `steps` [n], from -1 to just under 1."""
    original = np.ascontiguousarray(harmonics.swapaxes(0, 1))
    errors, step = np.zeros_like(original), steps.astype(np.float32)[:, None]
    for k in reversed(range(NUM_COEFFICIENTS)):
        value = original[k] - np.tensordot(feedback[k, k + 1 :].astype(np.float32), errors[k + 1 :], 1)
        if k:
            value = ((value / step).round() * step).clip(-1, 127 / 128)
        errors[k] = value - original[k]
    return np.asarray((original + errors).swapaxes(0, 1))

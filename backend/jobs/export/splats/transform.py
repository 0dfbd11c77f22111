"""Moving Gaussians by a similarity, so that a camera that is moved with them takes the same picture."""

import numpy as np
import torch
from scipy.spatial.transform import Rotation

from .....datasets.cameras import Array, scale_of
from ....fields.splats.gaussians import Gaussians
from ....fields.splats.harmonics import DC, sh_basis

NUM_DIRECTIONS = 64  # any number above that of the harmonics gives their rotation exactly


def transformed(gaussians: Gaussians, similarity: Array) -> Gaussians:
    """Return CPU Gaussians moved by `similarity` [4, 4], with their harmonics turned to match."""
    scale = scale_of(similarity)
    rotation = similarity[:3, :3] / scale
    x, y, z, w = Rotation.from_matrix(rotation).as_quat()
    quaternion_product = np.array([[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]])
    return Gaussians(
        torch.from_numpy(moved_positions(gaussians, similarity)).float(),
        gaussians.scales * scale,
        gaussians.rotations @ torch.from_numpy(quaternion_product).float().T,
        gaussians.opacities,
        torch.from_numpy(_harmonics_rotation(rotation)).float() @ gaussians.harmonics,
    )


def moved_positions(gaussians: Gaussians, similarity: Array) -> Array:
    """Return the centres [n, 3] after `similarity`, as doubles."""
    return np.asarray(gaussians.positions.numpy() @ similarity[:3, :3].T + similarity[:3, 3])


def harmonics_at(directions: Array) -> Array:
    """Return all the harmonics [n, 16] at unit directions [n, 3]."""
    return np.stack([np.full(len(directions), DC), *sh_basis(*directions.T)], 1)


def _harmonics_rotation(rotation: Array) -> Array:
    """Return the matrix [16, 16] after which coefficients give, in each turned direction, the colour they gave before.

    A turned harmonic is a sum of those of its own degree, so a least-squares fit finds this Wigner matrix exactly.
    """
    directions = np.random.default_rng(0).normal(size=(NUM_DIRECTIONS, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return np.linalg.lstsq(harmonics_at(directions @ rotation.T), harmonics_at(directions), rcond=None)[0]

"""Normals of the surface that a depth image shows. They need nothing of a field, and agree with its depth."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, normalize

SMOOTHING = 5  # pixels across; a field's depth is rough on the scale of its cells


def normals_from_points(points: Tensor, sight: Tensor, seen: Tensor) -> Tensor:
    """Unit normals [h, w, 3] that face against `sight` [h, w, 3], at `points` [h, w, 3]. Zero where not `seen`."""
    known = points.where(seen[..., None], torch.nan)
    rough = normalize(torch.linalg.cross(_tangent(known, 0), _tangent(known, 1)).nan_to_num(), dim=2, eps=1e-30)
    rough *= -(rough * sight).sum(2, keepdim=True).sign()
    smooth = avg_pool2d(rough.permute(2, 0, 1), SMOOTHING, 1, SMOOTHING // 2).permute(1, 2, 0)
    # A lone pixel has no tangents, and faces the camera.
    return normalize(smooth.where(smooth.any(2, keepdim=True), -sight), dim=2) * seen[..., None]


def _tangent(points: Tensor, axis: int) -> Tensor:
    """The step to the nearer neighbour, so that no tangent spans the gap between two surfaces."""
    border = torch.full_like(points.narrow(axis, 0, 1), torch.nan)
    before, after = points.diff(dim=axis, prepend=border), points.diff(dim=axis, append=border)
    lengths = [step.norm(dim=2, keepdim=True).nan_to_num(torch.inf) for step in (before, after)]
    return before.where(lengths[0] < lengths[1], after)

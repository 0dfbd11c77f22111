"""Adaptive density control: pruning the Gaussians that show least, and splitting those that fit worst."""

import torch
from torch import Tensor

from ...config.splats import SplatConfig
from ...core.morton import morton_order
from ...runtime.simd import LANES
from .gaussians import rotation_matrix
from .tables import GRADIENT_SUM, OPACITY, POSITION, ROTATION, SCALE, VIEW_COUNT, WEIGHT_SUM, SplatTables


def most_visible(tables: SplatTables, weights: Tensor, count: int) -> SplatTables:
    """Return the `count` Gaussians with the largest `weights`, in their present order."""
    return tables.select(weights.topk(count, sorted=False).indices.sort().values)


def densify(tables: SplatTables, count: int, allowed: Tensor, config: SplatConfig) -> SplatTables:
    """Return new tables, which have grown towards `count` Gaussians. Those that are not `allowed` are pruned too."""
    views, weights, gradients = (tables.column(tables.moments, n) for n in (VIEW_COUNT, WEIGHT_SUM, GRADIENT_SUM))
    is_visible = (tables.column(tables.shapes, OPACITY) > config.min_opacity) & (weights >= config.min_weight * views)
    kept, scores = allowed & is_visible, gradients / (views + 3) ** config.view_exponent
    if len(measured := scores[kept & (views > 0)]):
        replaced = min(config.replacement_rate * float(views.mean()), config.max_replaced_fraction)
        kept &= (scores >= measured[::7].quantile(replaced)) | (views == 0)
    if not (alive := int(kept.sum())):
        return tables
    split = (scores * kept).topk(max(min(count - alive, alive // 3), 0), sorted=False).indices
    sources = torch.cat([kept.nonzero()[:, 0], split])
    sides = torch.zeros_like(scores).index_fill_(0, split, 1.0)[sources]
    sides[alive:] = -1
    order = morton_order(tables.positions()[sources])
    tables, sides = tables.select(sources[order]), sides[order]
    tables.moments[:, VIEW_COUNT:] = 0
    halves = sides.nonzero()[:, 0]
    at = halves // LANES, slice(None), halves % LANES
    tables.shapes[at], tables.moments[at] = _halved(tables.shapes[at], sides[halves], config), 0
    return tables


def _halved(shapes: Tensor, sides: Tensor, config: SplatConfig) -> Tensor:
    """Turn each Gaussian's row into that of one of its halves along its longest axis. `sides` are 1 or -1."""
    longest, axis = shapes[:, SCALE : SCALE + 3].max(1, keepdim=True)
    rows = rotation_matrix(*shapes[:, ROTATION : ROTATION + 4].T)
    direction = torch.cat([torch.stack(row, 1).gather(1, axis) for row in rows], 1)
    shapes[:, POSITION : POSITION + 3] += direction * (config.split_offset * longest * sides[:, None])
    shapes[:, SCALE : SCALE + 3].mul_(config.split_other_scales).scatter_(1, axis, config.split_long_scale * longest)
    shapes[:, OPACITY] *= config.split_opacity
    return shapes

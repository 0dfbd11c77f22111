"""A layout with its tables of density and features."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ..field import State
from ..hull import Voxels
from ..rays import Rays
from .bricks import Layout, interpolate
from .marching import WIDTH, Stride, Tape, march

EMPTY_LOG_DENSITY = -4.0


@dataclass(frozen=True)
class Volume:
    layout: Layout
    log_density: Tensor  # [rows]
    density_moments: Tensor  # [rows]
    features: Tensor  # [rows, WIDTH], or no rows if the volume is only a guide

    @classmethod
    def empty(cls, layout: Layout, with_features: bool = True) -> Self:
        device = layout.bricks.device
        return cls(
            layout,
            torch.full((layout.rows,), EMPTY_LOG_DENSITY, device=device),
            torch.zeros(layout.rows, device=device),
            torch.zeros(layout.rows if with_features else 1, WIDTH, device=device),
        )

    def resampled(self, layout: Layout) -> Self:
        """The same field on another layout."""
        new, rows = self.empty(layout), layout.used_rows()
        points, targets = layout.positions(rows), rows.int()
        self._interpolate(self.log_density[:, None], points, targets, new.log_density[:, None])
        self._interpolate(self.density_moments[:, None], points, targets, new.density_moments[:, None])
        self._interpolate(self.features, points, targets, new.features)
        # A smaller cell collects less gradient, and its vertices should be free to move apart.
        shrink = (layout.cell / self.layout.cell) ** 2 / 4
        new.density_moments.mul_(shrink)
        new.features[:, -1].mul_(shrink)
        return new

    def is_finite(self) -> bool:
        return bool((self.log_density.sum() + self.features.sum()).isfinite())

    def density(self, points: Tensor) -> Tensor:
        log_density = points.new_empty(len(points), 1)
        targets = torch.arange(len(points), dtype=torch.int32, device=points.device)
        inside = self._interpolate(self.log_density[:, None], points.contiguous(), targets, log_density)
        return log_density[:, 0].clamp_(max=20).exp_() * inside

    def trace(
        self, rays: Rays, offsets: Tensor, stride: Stride, tape: Tape | None = None, shades: bool = True
    ) -> tuple[Tensor, Tensor]:
        """The shading network's input [rays, 2 * WIDTH], and the weighted sum of t [rays]."""
        composite = offsets.new_empty(len(rays) if shades else 1, 2 * WIDTH)
        depth = torch.empty_like(offsets)
        tables = self.layout.index, self.log_density, self.features
        outputs = composite.view(-1, WIDTH), depth, tape or Tape.empty(1, 1, offsets.device)
        march(*tables, stride, rays.packed, offsets, *outputs, shades, tape is not None)
        return composite, depth

    def state(self, resumable: bool, with_features: bool = True) -> State:
        """Only the rows in use, and in half precision unless training must go on from them."""
        voxels, rows = self.layout.voxels, self.layout.used_rows()
        state = {
            "shape": torch.tensor(voxels.occupied.shape, device="cpu"),
            "occupied": torch.from_numpy(np.packbits(voxels.occupied.cpu().numpy())),
            "low_and_cell": torch.tensor([*voxels.low, voxels.cell], dtype=torch.float64, device="cpu"),
            "log_density": self.log_density[rows] if resumable else self.log_density[rows].half(),
        }
        if with_features:
            features = self.features.index_select(0, rows)
            state["features"] = features if resumable else features[:, :-1].half()
        if with_features and resumable:
            state["density_moments"] = self.density_moments[rows]
        return state

    @classmethod
    def restore(cls, state: State, device: torch.device) -> Self:
        shape, place = state["shape"].tolist(), state["low_and_cell"].numpy()
        occupied = np.unpackbits(state["occupied"].numpy(), count=int(np.prod(shape))).view(bool).reshape(shape)
        layout = Layout(Voxels(torch.from_numpy(occupied).to(device), place[:3].copy(), float(place[3])))
        volume, rows = cls.empty(layout, "features" in state), layout.used_rows()
        volume.log_density[rows] = state["log_density"].to(device).float()
        if "features" in state:
            volume.features[rows, : state["features"].shape[1]] = state["features"].to(device).float()
        if "density_moments" in state:
            volume.density_moments[rows] = state["density_moments"].to(device)
        return volume

    def _interpolate(self, table: Tensor, points: Tensor, targets: Tensor, out: Tensor) -> Tensor:
        inside = torch.empty(len(points), dtype=torch.uint8, device=points.device)
        if len(points):
            interpolate(self.layout.index, table, points, targets, out, inside)
        return inside


def regridded(voxels: Voxels, cell: float) -> Voxels:
    """Cells of another size over the same space. None of a finer source's cells is lost."""
    occupied = voxels.occupied
    for axis, size in enumerate(occupied.shape):
        ratio, device = cell / voxels.cell, occupied.device
        count = int(np.ceil(size / ratio))
        if ratio > 1:
            shape = [count if other == axis else extent for other, extent in enumerate(occupied.shape)]
            into = ((torch.arange(size, device=device) + 0.5) / ratio).long()
            occupied = torch.zeros(shape, device=device).index_add_(axis, into, occupied.float()) > 0
        else:
            sources = ((torch.arange(count, device=device) + 0.5) * ratio).long().clamp_(max=size - 1)
            occupied = occupied.index_select(axis, sources)
    return Voxels(occupied, voxels.low, cell)

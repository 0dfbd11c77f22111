"""The Gaussians as the kernels hold them: tables of packets, each of which has one vector of 16 for each column.

A CPU works on a whole packet at a time, with a Gaussian in each SIMD lane. A GPU gives each lane a thread, and its
threads then read neighbouring addresses. Gaussians are kept in Morton order, so a packet is seen, or skipped, together.
"""

from dataclasses import dataclass
from typing import Any, Self

import quadrants as qd
import torch
from torch import Tensor

from ...core.state import State
from ...runtime.kernels import Floats, Ints, Static
from ...runtime.simd import LANES, Vec16s
from .gaussians import MAX_OPACITY, Gaussians
from .harmonics import NUM_COEFFICIENTS

# The columns of `shapes`. PIXEL_SIZE is the least width of a pixel at the Gaussian, among the views that show it.
POSITION, SCALE, ROTATION, OPACITY, PIXEL_SIZE, SHAPE_COLUMNS = 0, 3, 6, 10, 11, 12
# The columns of `colours` are the harmonics' coefficients, each with its red, green and blue.
COLOUR_COLUMNS = 3 * NUM_COEFFICIENTS
# Adam steps 13 numbers: the position, the log scales, a turn about each own axis, the opacity's logit and the colour.
GRAD_POSITION, GRAD_SCALE, GRAD_ROTATION, GRAD_OPACITY, GRAD_COLOUR, NUM_GRADS = 0, 3, 6, 9, 10, 13
# The columns of `moments`: Adam's two moments and their bias corrections, and three sums over the views since the last
# densification. These are the views that showed the Gaussian, its blending weights, and its unsigned gradients.
# The position's second moment is a whole matrix, so it has the products yz, zx and xy too.
MEAN, SQUARE, PRODUCT = 0, NUM_GRADS, 2 * NUM_GRADS
MEAN_WEIGHT, SQUARE_WEIGHT, VIEW_COUNT, WEIGHT_SUM, GRADIENT_SUM, MOMENT_COLUMNS = range(PRODUCT + 3, PRODUCT + 9)
# The shape of one Gaussian's part of each stored tensor.
STORED_SHAPES = {
    "positions": (3,),
    "scales": (3,),
    "rotations": (4,),
    "opacities": (),
    "harmonics": (NUM_COEFFICIENTS, 3),
    "pixel_sizes": (),
    "moments": (MOMENT_COLUMNS,),
}


@dataclass(frozen=True)
class SplatTables:
    """Each table is [packets, columns, 16]. The last packet is filled up with copies that have no opacity."""

    count: int
    shapes: Tensor
    colours: Tensor
    moments: Tensor  # this has no packets if the Gaussians will only be rendered

    def __post_init__(self) -> None:
        self.shapes[-1, OPACITY, (self.count - 1) % LANES + 1 :] = 0

    @classmethod
    def from_gaussians(cls, gaussians: Gaussians, pixel_sizes: Tensor, moments: Tensor | None = None) -> Self:
        """`moments` is [n, MOMENT_COLUMNS]."""
        opacities = gaussians.opacities.clamp(max=MAX_OPACITY)
        shapes = pack(
            torch.column_stack([gaussians.positions, gaussians.scales, gaussians.rotations, opacities, pixel_sizes])
        )
        packed_moments = shapes.new_empty(0, MOMENT_COLUMNS, LANES) if moments is None else pack(moments)
        return cls(len(gaussians), shapes, pack(gaussians.harmonics.flatten(1)), packed_moments)

    @classmethod
    def from_state(cls, state: State, device: torch.device) -> Self:
        tensors = {name: tensor.to(device, torch.float32) for name, tensor in state.items()}
        count = len(tensors["positions"])
        for name, tensor in tensors.items():  # the kernels would read beyond a table that is too small
            if not count or tensor.shape != (count, *STORED_SHAPES[name]):
                raise ValueError(f"{name} has the shape {tuple(tensor.shape)}")
        pixel_sizes, moments = tensors.pop("pixel_sizes"), tensors.pop("moments", None)
        return cls.from_gaussians(Gaussians(**tensors), pixel_sizes, moments)

    def state(self, resumable: bool) -> State:
        state = vars(self.gaussians()) | {"pixel_sizes": self.column(self.shapes, PIXEL_SIZE)}
        return state | ({"moments": self.rows(self.moments)} if resumable else {"harmonics": state["harmonics"].half()})

    def gaussians(self) -> Gaussians:
        positions, scales, rotations, opacities = self.rows(self.shapes[:, :PIXEL_SIZE]).split([3, 3, 4, 1], 1)
        return Gaussians(positions, scales, rotations, opacities[:, 0], self.rows(self.colours).unflatten(1, (-1, 3)))

    def positions(self) -> Tensor:
        return self.rows(self.shapes[:, POSITION : POSITION + 3])

    def select(self, indices: Tensor) -> Self:
        """Return new tables of the Gaussians with these indices, which may repeat."""
        padded = torch.cat([indices, indices[-1:].expand(-len(indices) % LANES)]).int()
        tables = self.shapes, self.colours, self.moments
        selected = [table.new_empty(len(padded) // LANES, *table.shape[1:]) for table in tables]
        for table, out in zip(tables, selected, strict=True):
            _gather(table.view(-1), padded, table.shape[1], out.view(-1))
        return type(self)(len(indices), *selected)

    def rows(self, table: Tensor) -> Tensor:
        """Return a copy of some columns of a table as [n, columns]."""
        return table.transpose(1, 2).flatten(0, 1)[: self.count]

    def column(self, table: Tensor, column: int) -> Tensor:
        return table[:, column].flatten()[: self.count]


def pack(rows: Tensor) -> Tensor:
    """Turn [n, columns] into [packets, columns, 16], repeating the last row to fill the last packet."""
    whole = len(rows) // LANES
    table = rows.new_empty(-(-len(rows) // LANES), rows.shape[1], LANES)
    table[:whole] = rows[: whole * LANES].unflatten(0, (whole, LANES)).transpose(1, 2)
    table[whole:] = rows[-1, :, None]
    table[whole:, :, : len(rows) % LANES] = rows[whole * LANES :].T
    return table


def packets_type(is_gpu: bool) -> Any:
    """The type of a table as a kernel's argument. Its elements are vectors on a CPU, and numbers on a GPU."""
    return Floats if is_gpu else Vec16s


def for_kernel(table: Tensor, is_gpu: bool) -> Tensor:
    return table.view(-1) if is_gpu else table.view(-1, LANES)


@qd.func
def cell(item: int, column: Static, columns: Static, is_gpu: Static) -> int:
    """Return the index of a column of an `item`, which is a packet on a CPU and one Gaussian on a GPU."""
    index = item * columns + column
    if qd.static(is_gpu):
        index = ((item >> 4) * columns + column) * LANES + (item & 15)
    return index


@qd.kernel(fastcache=True)
def _gather(table: Floats, indices: Ints, columns: int, out: Floats) -> None:
    qd.loop_config(block_dim=512)
    for n in range(indices.shape[0]):
        source, target = cell(indices[n], 0, columns, True), cell(n, 0, columns, True)
        for column in range(columns):
            out[target + column * LANES] = table[source + column * LANES]

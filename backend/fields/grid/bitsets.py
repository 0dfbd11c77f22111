"""Sets of cells, a bit each: [x, y, z] 64-bit words, one for each block of 4×4×4 cells. z counts fastest in both."""

import torch
from torch import Tensor

SIDE, BRICK = 4, 64
BIT_STRIDES = (16, 4, 1)
LOWEST_FACES = (0xFFFF, 0x000F_000F_000F_000F, 0x1111_1111_1111_1111)  # the cells that come first along each axis
GATHER_FLAGS = 0x0102_0408_1020_4080  # multiplies eight bytes of 0 or 1 into the top byte


def cells_from(occupied: Tensor) -> Tensor:
    """From [x, y, z] bool, padded to whole blocks with at least one empty cell on top, so that every corner exists."""
    x, y, z = (size // SIDE + 1 for size in occupied.shape)
    padded = occupied.new_zeros(x * SIDE, y * SIDE, z * SIDE)
    padded[: occupied.shape[0], : occupied.shape[1], : occupied.shape[2]] = occupied
    return words_from(padded.view(x, SIDE, y, SIDE, z, SIDE).permute(0, 2, 4, 1, 3, 5).flatten()).view(x, y, z)


def words_from(flags: Tensor) -> Tensor:
    """[64 * n] bool as [n] words."""
    return (flags.view(torch.int64) * GATHER_FLAGS >> 56).to(torch.uint8).view(torch.int64)


def flags_from(words: Tensor) -> Tensor:
    """[n] words as [64 * n] bool."""
    bits = torch.arange(8, dtype=torch.uint8, device=words.device)
    return (words.view(torch.uint8)[:, None] >> bits).bitwise_and_(1).view(torch.bool).flatten()


def corners_of(cells: Tensor) -> Tensor:
    """The vertices of `cells`. A cell shares its place with its lowest vertex."""
    for axis, (stride, face) in enumerate(zip(BIT_STRIDES, LOWEST_FACES, strict=True)):
        source, count = cells, cells.shape[axis] - 1
        cells = source | (source << stride & ~face)
        cells.narrow(axis, 1, count).bitwise_or_(source.narrow(axis, 0, count) >> 3 * stride & face)
    return cells


def cells_around(vertices: Tensor) -> Tensor:
    """The cells that have any of `vertices` as a corner."""
    for axis, (stride, face) in enumerate(zip(BIT_STRIDES, LOWEST_FACES, strict=True)):
        source, count = vertices, vertices.shape[axis] - 1
        vertices = source | (source >> stride & (face | face << stride | face << 2 * stride))
        vertices.narrow(axis, 0, count).bitwise_or_((source.narrow(axis, 1, count) & face) << 3 * stride)
    return vertices


def gaps_between(cells: Tensor, longest: int) -> Tensor:
    """For each block, the chessboard distance in blocks to the nearest one with a cell, as bytes."""
    reached = cells != 0
    gaps = torch.zeros_like(reached, dtype=torch.uint8)
    for _ in range(longest):
        gaps += (~reached).view(torch.uint8)
        for axis, size in enumerate(reached.shape):
            source, reached = reached, reached.clone()
            for start in (0, 1):
                reached.narrow(axis, start, size - 1).logical_or_(source.narrow(axis, 1 - start, size - 1))
    return gaps

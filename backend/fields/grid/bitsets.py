"""Sets of voxels, or of vertices, with one bit each.

A set is an [x, y, z] tensor of 64-bit words, one word for each block of 4×4×4 voxels. z varies fastest, both among the
words and among a word's bits. A vertex has the same position in a set as the voxel whose lowest corner it is.
"""

import torch
from torch import Tensor

BLOCK_SIDE, BLOCK_SIZE = 4, 64
BIT_STRIDES = (16, 4, 1)  # the distance in bits between neighbours along x, y and z
LOWEST_LAYERS = (0xFFFF, 0x000F_000F_000F_000F, 0x1111_1111_1111_1111)  # the bits of a block's first layer on each axis
PACK_MULTIPLIER = (
    0x0102_0408_1020_4080  # multiplying by this gathers eight bytes of 0 or 1 into the bits of the top byte
)


def bitset_from(occupied: Tensor) -> Tensor:
    """Pack [x, y, z] bool. At least one empty voxel is added at the top of each axis, so every corner has a bit."""
    x, y, z = (size // BLOCK_SIDE + 1 for size in occupied.shape)
    padded = occupied.new_zeros(x * BLOCK_SIDE, y * BLOCK_SIDE, z * BLOCK_SIDE)
    padded[: occupied.shape[0], : occupied.shape[1], : occupied.shape[2]] = occupied
    by_block = padded.view(x, BLOCK_SIDE, y, BLOCK_SIDE, z, BLOCK_SIDE).permute(0, 2, 4, 1, 3, 5)
    return pack_bits(by_block.flatten()).view(x, y, z)


def pack_bits(flags: Tensor) -> Tensor:
    """Pack [64 * n] bool into [n] words."""
    return (flags.view(torch.int64) * PACK_MULTIPLIER >> 56).to(torch.uint8).view(torch.int64)


def unpack_bits(words: Tensor) -> Tensor:
    """Unpack [n] words into [64 * n] bool."""
    bits = torch.arange(8, dtype=torch.uint8, device=words.device)
    return (words.view(torch.uint8)[:, None] >> bits).bitwise_and_(1).view(torch.bool).flatten()


def corners_of(voxels: Tensor) -> Tensor:
    """Return the set of the voxels' corners. This is a dilation by one, upwards along each axis."""
    result = voxels
    for axis, (stride, layer) in enumerate(zip(BIT_STRIDES, LOWEST_LAYERS, strict=True)):
        source, count = result, result.shape[axis] - 1
        result = source | (source << stride & ~layer)  # within each block, and then into the next block
        result.narrow(axis, 1, count).bitwise_or_(source.narrow(axis, 0, count) >> 3 * stride & layer)
    return result


def voxels_around(vertices: Tensor) -> Tensor:
    """Return the set of the voxels that have any of `vertices` as a corner. This is a dilation by one, downwards."""
    result = vertices
    for axis, (stride, layer) in enumerate(zip(BIT_STRIDES, LOWEST_LAYERS, strict=True)):
        source, count = result, result.shape[axis] - 1
        result = source | (source >> stride & (layer | layer << stride | layer << 2 * stride))
        result.narrow(axis, 0, count).bitwise_or_((source.narrow(axis, 1, count) & layer) << 3 * stride)
    return result


def block_distances(voxels: Tensor, limit: int) -> Tensor:
    """Return each block's Chebyshev distance to the nearest block that is not empty, as bytes up to `limit`."""
    reached = voxels != 0
    distances = torch.zeros_like(reached, dtype=torch.uint8)
    for _ in range(limit):
        distances += (~reached).view(torch.uint8)
        for axis, size in enumerate(reached.shape):
            source, reached = reached, reached.clone()
            for start in (0, 1):
                reached.narrow(axis, start, size - 1).logical_or_(source.narrow(axis, 1 - start, size - 1))
    return distances

"""A writer of OpenVDB files, in version 224 of the format.

OpenVDB has no wheels, and several builds of Blender leave out its Python module, so the format is written here.
A grid is a tree. Here its root holds one upper node, which has up to 32³ lower nodes. Each of those has up to 16³
leaves, and each leaf has 8³ voxels.
"""

import struct
import uuid
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....datasets.cameras import Array

MAGIC, FILE_VERSION, LIBRARY_VERSION = 0x56444220, 224, (10, 0)
COMPRESS_ACTIVE_MASK = 2  # the kind of compression in which only active values are stored
INACTIVE_IS_BACKGROUND = b"\0"  # this flag precedes each node's values
LEAF_BITS, LOWER_BITS, UPPER_BITS = 3, 4, 5  # log2 of the side of each kind of node


class VdbGrid(NamedTuple):
    """A sparse grid of scalars or vectors. Every voxel that is not listed has the value 0."""

    voxels: NDArray[np.int64]  # [n, 3]: indices from 0 to 4095, with no voxel listed twice
    values: NDArray[np.float32]  # [n] or [n, 3]


def encode_vdb(grids: dict[str, VdbGrid], index_to_world: Array) -> bytes:
    content = bytearray(struct.pack("<qIII?", MAGIC, FILE_VERSION, *LIBRARY_VERSION, True))
    content += str(uuid.uuid4()).encode() + _encode_metadata({}) + struct.pack("<I", len(grids))
    for name, grid in grids.items():
        scalar = grid.values.ndim == 1
        tree_type = f"Tree_{'float' if scalar else 'vec3s'}_5_4_3"
        content += _encode_string(name) + _encode_string(tree_type) + _encode_string("")
        metadata = {"name": name} | ({"class": "fog volume"} if scalar else {})
        header = struct.pack("<I", COMPRESS_ACTIVE_MASK) + _encode_metadata(metadata)
        header += _encode_string("AffineMap") + index_to_world.T.astype("<f8").tobytes()
        topology, values = _encode_tree(grid)
        # Three file offsets come first: those of the grid, of its leaves' values and of its end.
        grid_start = len(content) + 3 * 8
        values_start = grid_start + len(header) + len(topology)
        content += struct.pack("<3q", grid_start, values_start, values_start + len(values)) + header + topology + values
    return bytes(content)


def _encode_tree(grid: VdbGrid) -> tuple[bytes, bytes]:
    """Return the tree's topology, which is its nodes' masks in depth-first order, and the values of its leaves."""
    in_upper = _child_offsets(grid.voxels >> LEAF_BITS + LOWER_BITS, UPPER_BITS)
    in_lower, in_leaf = _child_offsets(grid.voxels >> LEAF_BITS, LOWER_BITS), _child_offsets(grid.voxels, LEAF_BITS)
    leaf_of_voxel = in_upper << 3 * LOWER_BITS | in_lower
    order = np.argsort(leaf_of_voxel << 3 * LEAF_BITS | in_leaf)
    leaves, leaf_starts, leaf_numbers = np.unique(leaf_of_voxel[order], return_index=True, return_inverse=True)
    active = np.zeros((len(leaves), 8**LEAF_BITS), bool)
    active[leaf_numbers, in_leaf[order]] = True
    masks = np.packbits(active, 1, bitorder="little")
    lower_offsets, leaf_offsets = np.divmod(leaves, 8**LOWER_BITS)

    background = bytes(4 * grid.values[0].size)
    # The root has one buffer, the background value, no tiles, and one child at the origin.
    root = struct.pack("<I", 1) + background + struct.pack("<II3i", 0, 1, 0, 0, 0)
    topology = [root, _encode_internal_node(lower_offsets, UPPER_BITS)]
    for lower in np.unique(lower_offsets):
        children = lower_offsets == lower
        topology += [_encode_internal_node(leaf_offsets[children], LOWER_BITS), masks[children].tobytes()]
    values = np.split(grid.values[order].astype("<f4"), leaf_starts[1:])
    buffers = (
        mask.tobytes() + INACTIVE_IS_BACKGROUND + leaf_values.tobytes()
        for mask, leaf_values in zip(masks, values, strict=True)
    )
    return b"".join(topology), b"".join(buffers)


def _child_offsets(indices: NDArray[np.int64], bits: int) -> NDArray[np.int64]:
    """Return the flat offsets of `indices` [n, 3] within their nodes, which have 2 ** `bits` children a side."""
    x, y, z = (indices & (1 << bits) - 1).T
    return x << 2 * bits | y << bits | z


def _encode_internal_node(children: NDArray[np.int64], bits: int) -> bytes:
    """Encode a node's mask of children, and then its mask of active constant tiles, which is empty."""
    masks = np.zeros((2, 8**bits), bool)
    masks[0, children] = True
    return np.packbits(masks, bitorder="little").tobytes() + INACTIVE_IS_BACKGROUND


def _encode_metadata(entries: dict[str, str]) -> bytes:
    return struct.pack("<I", len(entries)) + b"".join(
        _encode_string(key) + _encode_string("string") + _encode_string(entries[key]) for key in entries
    )


def _encode_string(text: str) -> bytes:
    return struct.pack("<I", len(text.encode())) + text.encode()

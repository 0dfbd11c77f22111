"""OpenVDB files, version 224.

The library has no wheels, and several builds of Blender leave out its Python module, so the format is written here.
A grid is a tree: the root holds one node of 32³ children, each of 16³ leaves, each of 8³ voxels.
"""

import struct
import uuid
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....datasets.cameras import Array

MAGIC, FILE_VERSION, LIBRARY_VERSION = 0x56444220, 224, (10, 0)
ACTIVE_VALUES_ONLY = 2  # the kind of compression
REST_IS_BACKGROUND = b"\0"  # goes before each node's values
LEAF_BITS, LOWER_BITS, UPPER_BITS = 3, 4, 5  # the logarithms of a node's side


class Grid(NamedTuple):
    voxels: NDArray[np.int64]  # [n, 3]: indices from 0 to 4095, each voxel once. All the others are 0
    values: NDArray[np.float32]  # [n] or [n, 3]


def encode_vdb(grids: dict[str, Grid], index_to_world: Array) -> bytes:
    content = bytearray(struct.pack("<qIII?", MAGIC, FILE_VERSION, *LIBRARY_VERSION, True))
    content += str(uuid.uuid4()).encode() + _metadata({}) + struct.pack("<I", len(grids))
    for name, grid in grids.items():
        scalar = grid.values.ndim == 1
        content += _text(name) + _text(f"Tree_{'float' if scalar else 'vec3s'}_5_4_3") + _text("")
        head = struct.pack("<I", ACTIVE_VALUES_ONLY) + _metadata(
            {"name": name} | ({"class": "fog volume"} if scalar else {})
        )
        head += _text("AffineMap") + index_to_world.T.astype("<f8").tobytes()
        topology, leaves = _tree(grid)
        start = len(content) + 3 * 8
        middle = start + len(head) + len(topology)
        content += struct.pack("<3q", start, middle, middle + len(leaves)) + head + topology + leaves
    return bytes(content)


def _tree(grid: Grid) -> tuple[bytes, bytes]:
    """The nodes' masks, depth first, and then the leaves' values."""
    in_upper = _slots(grid.voxels >> LEAF_BITS + LOWER_BITS, UPPER_BITS)
    in_lower, in_leaf = _slots(grid.voxels >> LEAF_BITS, LOWER_BITS), _slots(grid.voxels, LEAF_BITS)
    leaf_of_voxel = in_upper << 3 * LOWER_BITS | in_lower
    order = np.argsort(leaf_of_voxel << 3 * LEAF_BITS | in_leaf)
    leaves, firsts, numbers = np.unique(leaf_of_voxel[order], return_index=True, return_inverse=True)
    active = np.zeros((len(leaves), 8**LEAF_BITS), bool)
    active[numbers, in_leaf[order]] = True
    masks = np.packbits(active, 1, bitorder="little")
    lowers, slots = np.divmod(leaves, 8**LOWER_BITS)

    background = bytes(4 * grid.values[0].size)
    topology = [struct.pack("<I", 1), background, struct.pack("<II3i", 0, 1, 0, 0, 0), _node(lowers, UPPER_BITS)]
    for lower in np.unique(lowers):
        topology += [_node(slots[lowers == lower], LOWER_BITS), masks[lowers == lower].tobytes()]
    values = np.split(grid.values[order].astype("<f4"), firsts[1:])
    buffers = (mask.tobytes() + REST_IS_BACKGROUND + own.tobytes() for mask, own in zip(masks, values, strict=True))
    return b"".join(topology), b"".join(buffers)


def _slots(indices: NDArray[np.int64], bits: int) -> NDArray[np.int64]:
    x, y, z = (indices & (1 << bits) - 1).T
    return x << 2 * bits | y << bits | z


def _node(children: NDArray[np.int64], bits: int) -> bytes:
    """Its mask of children, and an empty one of constant tiles."""
    masks = np.zeros((2, 8**bits), bool)
    masks[0, children] = True
    return np.packbits(masks, bitorder="little").tobytes() + REST_IS_BACKGROUND


def _metadata(texts: dict[str, str]) -> bytes:
    return struct.pack("<I", len(texts)) + b"".join(_text(key) + _text("string") + _text(texts[key]) for key in texts)


def _text(text: str) -> bytes:
    return struct.pack("<I", len(text.encode())) + text.encode()

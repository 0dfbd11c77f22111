"""Writing, checking and stripping PNG files.

Passes are written here because Blender would apply the view transform to their values.
"""

import os
import struct
import zlib
from pathlib import Path

import numpy as np

from ...datasets.files import atomic_write

SIGNATURE = b"\x89PNG\r\n\x1a\n"
COLOUR_TYPES = {1: 0, 4: 6}  # PNG's colour type for each number of channels


def write_png(path: Path, pixels: np.ndarray) -> None:
    """Write greyscale [h, w] or RGBA [h, w, 4] pixels of type uint8 or uint16."""
    height, width, channels = np.atleast_3d(pixels).shape
    header = struct.pack(">IIBBBBB", width, height, 8 * pixels.itemsize, COLOUR_TYPES[channels], 0, 0, 0)
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).reshape(height, -1).view(np.uint8)
    body = zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes(), 3)  # each row starts with filter type 0 (none)
    with atomic_write(path) as temp_path:
        temp_path.write_bytes(SIGNATURE + _chunk(b"IHDR", header) + _chunk(b"IDAT", body) + _chunk(b"IEND"))


def is_complete_png(path: Path) -> bool:
    """Return whether the file exists and was not truncated."""
    ending = _chunk(b"IEND")
    try:
        with path.open("rb") as file:
            file.seek(-len(ending), os.SEEK_END)
            return file.read() == ending
    except OSError:
        return False


def strip_text_chunks(content: bytes) -> bytes:
    """Remove a PNG's metadata. Blender stores the scene's path, the date and timings, which are private and vary."""
    kept, position = [SIGNATURE], len(SIGNATURE)
    while position < len(content):
        length, kind = struct.unpack_from(">I4s", content, position)
        if kind not in (b"tEXt", b"iTXt", b"zTXt"):
            kept.append(content[position : position + length + 12])
        position += length + 12
    return b"".join(kept)


def _chunk(kind: bytes, content: bytes = b"") -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

"""PNG files: writing numbers exactly, which Blender would put through the view transform, and checking Blender's."""

import os
import struct
import zlib
from pathlib import Path

import numpy as np

from ...datasets.files import replacing

SIGNATURE = b"\x89PNG\r\n\x1a\n"
COLOUR_TYPES = {1: 0, 4: 6}  # by the number of channels


def write_png(path: Path, pixels: np.ndarray) -> None:
    """Grey [h, w] or RGBA [h, w, 4], as uint8 or uint16."""
    height, width, channels = np.atleast_3d(pixels).shape
    header = struct.pack(">IIBBBBB", width, height, 8 * pixels.itemsize, COLOUR_TYPES[channels], 0, 0, 0)
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).reshape(height, -1).view(np.uint8)
    body = zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes(), 3)  # a row starts with its filter: none
    with replacing(path) as draft:
        draft.write_bytes(SIGNATURE + _chunk(b"IHDR", header) + _chunk(b"IDAT", body) + _chunk(b"IEND"))


def is_whole_png(path: Path) -> bool:
    """False for a file that is absent or was cut short."""
    ending = _chunk(b"IEND")
    try:
        with path.open("rb") as file:
            file.seek(-len(ending), os.SEEK_END)
            return file.read() == ending
    except OSError:
        return False


def without_text(content: bytes) -> bytes:
    """Blender notes the scene's path, the date and timings, which are private and differ from run to run."""
    kept, at = [SIGNATURE], len(SIGNATURE)
    while at < len(content):
        length, kind = struct.unpack_from(">I4s", content, at)
        if kind not in (b"tEXt", b"iTXt", b"zTXt"):
            kept.append(content[at : at + length + 12])
        at += length + 12
    return b"".join(kept)


def _chunk(kind: bytes, content: bytes = b"") -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

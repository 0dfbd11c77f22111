"""A minimal OpenEXR reader for the files that capture writes: single-part, uncompressed, 32-bit float scanlines.

bpy cannot read a render's passes, and not every Blender ships a module that reads OpenEXR.
"""

import struct
from pathlib import Path

import numpy as np


def read_exr(path: Path) -> dict[str, np.ndarray]:
    """Return each channel [h, w] by name, with the top row first."""
    content = path.read_bytes()
    header, position = {}, 8  # skip the magic number and the version
    while content[position]:
        name, position = _read_string(content, position)
        _, position = _read_string(content, position)  # skip the attribute's type
        (length,) = struct.unpack_from("<i", content, position)
        header[name], position = content[position + 4 : position + 4 + length], position + 4 + length

    names, channel_position = [], 0
    while header["channels"][channel_position]:
        name, channel_position = _read_string(header["channels"], channel_position)
        names.append(name)
        channel_position += 16  # skip the channel's type and sampling
    left, top, right, bottom = struct.unpack("<4i", header["dataWindow"])
    width, height = right - left + 1, bottom - top + 1

    # A table of row offsets follows the header. Each row then holds its y, its length, and each channel in turn.
    rows = np.frombuffer(content, "<f4", offset=position + 1 + 8 * height).reshape(height, -1)
    channels = rows[:, 2:].reshape(height, len(names), width)
    return {name: channels[:, number] for number, name in enumerate(names)}


def _read_string(content: bytes, start: int) -> tuple[str, int]:
    """Return the null-terminated string at `start`, and the position after it."""
    end = content.index(0, start)
    return content[start:end].decode(errors="replace"), end + 1

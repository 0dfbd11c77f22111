"""Reading the one kind of OpenEXR file that capture asks Blender for: one part, uncompressed, 32-bit scanlines.

bpy cannot read a render's passes, and not every Blender comes with a module that can.
"""

import struct
from pathlib import Path

import numpy as np


def read_exr(path: Path) -> dict[str, np.ndarray]:
    """Each channel [h, w] by its name, top row first."""
    content = path.read_bytes()
    header, at = {}, 8
    while content[at]:
        name, at = _text(content, at)
        _, at = _text(content, at)  # its type
        (length,) = struct.unpack_from("<i", content, at)
        header[name], at = content[at + 4 : at + 4 + length], at + 4 + length

    names, place = [], 0
    while header["channels"][place]:
        name, place = _text(header["channels"], place)
        names.append(name)
        place += 16  # its type and sampling
    left, top, right, bottom = struct.unpack("<4i", header["dataWindow"])
    width, height = right - left + 1, bottom - top + 1

    # After a table of their offsets, each row is its number, its length, and then one channel after another.
    rows = np.frombuffer(content, "<f4", offset=at + 1 + 8 * height).reshape(height, -1)
    channels = rows[:, 2:].reshape(height, len(names), width)
    return {name: channels[:, number] for number, name in enumerate(names)}


def _text(content: bytes, start: int) -> tuple[str, int]:
    end = content.index(0, start)
    return content[start:end].decode(errors="replace"), end + 1

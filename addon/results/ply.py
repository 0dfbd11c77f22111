"""Reading the PLY files that `export` writes as Blender meshes.

Blender's own importer blocks the interface for three times as long, and changes the selection.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

import bpy
import numpy as np

from ...datasets.errors import UserError
from ..working_space import to_working_space

COLOUR_ATTRIBUTE = "Col"
TRIANGLE = np.dtype([("count", "u1"), ("corners", "<i4", 3)])


@contextmanager
def opened_ply(path: Path) -> Iterator[tuple[bytes, dict[bytes, int], bytes]]:
    """Give a file's header, each element's count and its body. A failure to parse them becomes a `UserError`."""
    try:
        with path.open("rb") as file:
            header = b"".join(takewhile(lambda line: line != b"end_header\n", file))
            body = file.read(path.stat().st_size)  # with no size, Python would copy it once more
        yield header, {name: int(count) for name, count in re.findall(rb"element (\w+) (\d+)", header)}, body
    except (KeyError, OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read: {error}.", "Export it again.") from error


def read_mesh(path: Path) -> tuple[bpy.types.Mesh, list[float]]:
    """Return the mesh, and the location for its object.

    A file has doubles only if it lies far from the origin. Blender's vertices are float32, so such a mesh is centred.
    """
    with opened_ply(path) as (header, counts, body):
        is_far = b"property double x" in header
        layout = np.dtype([("position", "<f8" if is_far else "<f4", 3), ("colour", "u1", 4)])
        vertices = np.frombuffer(body, layout, counts[b"vertex"])
        corners = np.frombuffer(body, TRIANGLE, counts.get(b"face", 0), vertices.nbytes)["corners"].ravel()
        if corners.size and not 0 <= corners.min() <= corners.max() < len(vertices):
            raise ValueError("its faces do not match its vertices")
    mesh = bpy.data.meshes.new(path.stem)
    mesh.vertices.add(len(vertices))
    mesh.loops.add(len(corners))
    mesh.polygons.add(len(corners) // 3)
    positions: np.ndarray = vertices["position"]
    location = (positions.mean(0) if is_far else np.zeros(3)).astype(np.float32)
    mesh.attributes["position"].data.foreach_set("vector", (positions - location).astype(np.float32).ravel())
    if corners.size:
        mesh.attributes[".corner_vert"].data.foreach_set("value", corners)
        mesh.polygons.foreach_set("loop_start", np.arange(0, len(corners), 3, dtype=np.int32))
    colours = mesh.color_attributes.new(COLOUR_ATTRIBUTE, "FLOAT_COLOR", "POINT")
    rgba = np.ones((len(vertices), 4), np.float32)
    rgba[:, :3] = to_working_space(np.asarray(vertices["colour"][:, :3], np.uint8))
    colours.data.foreach_set("color", rgba.ravel())
    mesh.color_attributes.active_color = colours
    mesh.update(calc_edges=True)
    return mesh, location.tolist()

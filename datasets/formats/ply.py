"""Read and write coloured point clouds in PLY files, which nerfstudio and Gaussian splatting initialise from."""

from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray

from ..dataset import PointCloud
from ..errors import UserError
from ..files import atomic_write
from ..limits import MAX_DATA_FILE_BYTES, MAX_POINTS, require_count, require_file_size
from ..validation import MAX_MAGNITUDE
from .file_search import FileFinder

POINTS_FILE = "points3d.ply"
AXES, NORMALS, CHANNELS = ("x", "y", "z"), ("nx", "ny", "nz"), ("red", "green", "blue")
NUMPY_TYPES = {
    "char": "i1",
    "uchar": "u1",
    "short": "i2",
    "ushort": "u2",
    "int": "i4",
    "uint": "u4",
    "float": "f4",
    "double": "f8",
}
BYTE_ORDERS: dict[str, Literal["", "<", ">"]] = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
MAX_HEADER_BYTES = 2**16
GREY = 127  # Points without a colour get this one, which is also that of Gaussian splatting's random points.


def read_points_if_any(folder: Path) -> PointCloud | None:
    """Read the folder's points3d.ply. Return None if there is none, or if it holds no real points.

    Gaussian splatting leaves 100,000 random grey points in a dataset that has none. They say nothing about the scene.
    """
    path = FileFinder(folder).find(POINTS_FILE)
    points = read_ply(path) if path else None
    return None if points and len(points.colours) == 100_000 and (points.colours == GREY).all() else points


def read_ply(path: Path) -> PointCloud | None:
    require_file_size(path, MAX_DATA_FILE_BYTES)
    try:
        with path.open("rb") as file:
            vertices = _read_vertices(path, file)
        names = vertices.dtype.names or ()
        with np.errstate(invalid="ignore"):  # Casting a signalling NaN would warn. All NaN points are dropped below.
            positions = np.stack([vertices[axis] for axis in AXES], 1).astype(np.float64)
        colours = np.full(positions.shape, GREY)
        if set(CHANNELS) <= set(names):
            colours = np.nan_to_num(np.stack([vertices[channel] for channel in CHANNELS], 1))
    except (IndexError, KeyError, OSError, TypeError, ValueError) as error:
        raise UserError(f"{path} cannot be read as a point cloud: {error}.", "Export it again or remove it.") from error
    if colours.dtype.kind == "f":
        colours = (colours.clip(0, 1) * 255).round()
    return finite_point_cloud(positions, colours >> 8 if colours.dtype == np.uint16 else colours)


def finite_point_cloud(positions: NDArray[Any], colours: NDArray[Any]) -> PointCloud | None:
    """Make a point cloud of the points whose positions are finite. Return None if there are none."""
    finite = (np.abs(positions) < MAX_MAGNITUDE).all(1)
    return PointCloud(positions[finite], colours[finite].astype(np.uint8)) if finite.any() else None


def write_ply(path: Path, points: PointCloud) -> Path:
    """Write a binary PLY file of vertices only, with the zero normals that Gaussian splatting requires.

    Positions are doubles, because floats are half a metre apart at map coordinates.
    """
    columns = [
        (name, kind) for names, kind in ((AXES, "double"), (NORMALS, "float"), (CHANNELS, "uchar")) for name in names
    ]
    vertices = np.zeros(len(points.positions), [(name, "<" + NUMPY_TYPES[kind]) for name, kind in columns])
    for name, column in zip((*AXES, *CHANNELS), (*points.positions.T, *points.colours.T), strict=True):
        vertices[name] = column
    properties = "".join(f"property {kind} {name}\n" for name, kind in columns)
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(vertices)}\n{properties}end_header\n"
    with atomic_write(path) as temp_file:
        temp_file.write_bytes(header.encode() + vertices.tobytes())
    return path


def _read_vertices(path: Path, file: BinaryIO) -> NDArray[Any]:
    """Parse the header, and return the vertices as a structured array with one column for each property."""
    lines: list[list[str]] = []
    while not lines or lines[-1] != ["end_header"]:
        line = file.readline(MAX_HEADER_BYTES)
        if not line or file.tell() > MAX_HEADER_BYTES:
            raise ValueError("it has no whole PLY header")
        lines += [words] if (words := line.decode("utf-8-sig", "replace").split()) else []
    lines = [words for words in lines if words[0] not in ("comment", "obj_info")]
    if lines[0] != ["ply"] or lines[2][:2] != ["element", "vertex"]:
        raise ValueError("it does not begin with vertices")
    byte_order, count = BYTE_ORDERS[lines[1][1]], int(lines[2][2])
    require_count(path, count, "points", MAX_POINTS)
    properties_end = next(index for index, words in enumerate(lines) if index > 2 and words[0] != "property")
    if malformed := [words for words in lines[3:properties_end] if len(words) != 3]:
        raise ValueError(f"the line {' '.join(malformed[0])!r} must give one type and one name")
    vertex_dtype = np.dtype(
        [
            (name, np.dtype(NUMPY_TYPES.get(kind, kind)).newbyteorder(byte_order or "="))
            for _, kind, name in lines[3:properties_end]
        ]
    )
    if any(vertex_dtype[name].kind not in "iuf" for name in vertex_dtype.names or ()):
        raise ValueError("its vertices must hold numbers")
    if count <= 0:
        return np.zeros(0, vertex_dtype)
    if byte_order:
        available = (path.stat().st_size - file.tell()) // max(vertex_dtype.itemsize, 1)
        vertices = np.fromfile(file, vertex_dtype, min(count, available))
    else:
        rows = list(islice(filter(bytes.strip, file), count))
        vertices = np.loadtxt(rows, vertex_dtype, ndmin=1) if rows else np.zeros(0, vertex_dtype)
    if len(vertices) < count:
        raise ValueError(f"it ends after {len(vertices):,} of its {count:,} points")
    return vertices

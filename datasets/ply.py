"""Coloured points in PLY files, as nerfstudio and Gaussian splatting start from them."""

from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from numpy.typing import NDArray

from .dataset import PointCloud
from .errors import UserError
from .files import replacing
from .finding import Finder
from .limits import LARGEST_DATA_FILE, MOST_POINTS, require_count, require_file_size
from .validation import LARGEST_NUMBER

POINTS = "points3d.ply"
AXES, NORMALS, CHANNELS = ("x", "y", "z"), ("nx", "ny", "nz"), ("red", "green", "blue")
TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
BYTE_ORDERS: dict[str, Literal["", "<", ">"]] = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
LONGEST_HEADER = 2**16
GREY = 127


def read_points_in(folder: Path) -> PointCloud | None:
    """Gaussian splatting leaves 100,000 random grey points in a dataset that has none. Those tell nothing."""
    path = Finder(folder).file(POINTS)
    points = read_ply(path) if path else None
    return None if points and len(points.colours) == 100_000 and (points.colours == GREY).all() else points


def read_ply(path: Path) -> PointCloud | None:
    require_file_size(path, LARGEST_DATA_FILE)
    try:
        with path.open("rb") as file:
            vertices = _vertices(path, file)
        names = vertices.dtype.names or ()
        with np.errstate(invalid="ignore"):  # a signalling NaN, which is dropped with the other kind
            positions = np.stack([vertices[axis] for axis in AXES], 1).astype(np.float64)
        colours = np.full(positions.shape, GREY)
        if set(CHANNELS) <= set(names):
            colours = np.nan_to_num(np.stack([vertices[channel] for channel in CHANNELS], 1))
    except (IndexError, KeyError, OSError, TypeError, ValueError) as error:
        raise UserError(f"{path} cannot be read as a point cloud: {error}. Export it again or remove it.") from error
    if colours.dtype.kind == "f":
        colours = (colours.clip(0, 1) * 255).round()
    return point_cloud(positions, colours >> 8 if colours.dtype == np.uint16 else colours)


def point_cloud(positions: NDArray[Any], colours: NDArray[Any]) -> PointCloud | None:
    """Without the points that are not finite. None if none is left."""
    finite = (np.abs(positions) < LARGEST_NUMBER).all(1)
    return PointCloud(positions[finite], colours[finite].astype(np.uint8)) if finite.any() else None


def write_ply(path: Path, points: PointCloud) -> Path:
    """Vertices only, with the zero normals that Gaussian splatting requires."""
    columns = [(name, "float") for name in (*AXES, *NORMALS)] + [(name, "uchar") for name in CHANNELS]
    vertices = np.zeros(len(points.positions), [(name, "<" + TYPES[kind]) for name, kind in columns])
    for name, column in zip((*AXES, *CHANNELS), (*points.positions.T, *points.colours.T), strict=True):
        vertices[name] = column
    properties = "".join(f"property {kind} {name}\n" for name, kind in columns)
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(vertices)}\n{properties}end_header\n"
    with replacing(path) as draft:
        draft.write_bytes(header.encode() + vertices.tobytes())
    return path


def _vertices(path: Path, file: BinaryIO) -> NDArray[Any]:
    lines: list[list[str]] = []
    while not lines or lines[-1] != ["end_header"]:
        line = file.readline(LONGEST_HEADER)
        if not line or file.tell() > LONGEST_HEADER:
            raise ValueError("it has no whole PLY header")
        lines += [words] if (words := line.decode("utf-8-sig", "replace").split()) else []
    lines = [words for words in lines if words[0] not in ("comment", "obj_info")]
    if lines[0] != ["ply"] or lines[2][:2] != ["element", "vertex"]:
        raise ValueError("it does not begin with vertices")
    order, count = BYTE_ORDERS[lines[1][1]], int(lines[2][2])
    require_count(path, count, "points", MOST_POINTS)
    last = next(number for number, words in enumerate(lines) if number > 2 and words[0] != "property")
    if odd := [words for words in lines[3:last] if len(words) != 3]:
        raise ValueError(f"the line {' '.join(odd[0])!r} must give one type and one name")
    record = np.dtype(
        [(name, np.dtype(TYPES.get(kind, kind)).newbyteorder(order or "=")) for _, kind, name in lines[3:last]]
    )
    if any(record[name].kind not in "iuf" for name in record.names or ()):
        raise ValueError("its vertices must hold numbers")
    if count <= 0:
        return np.zeros(0, record)
    if order:
        room = (path.stat().st_size - file.tell()) // max(record.itemsize, 1)
        vertices = np.fromfile(file, record, min(count, room))
    else:
        rows = list(islice(filter(bytes.strip, file), count))
        vertices = np.loadtxt(rows, record, ndmin=1) if rows else np.zeros(0, record)
    if len(vertices) < count:
        raise ValueError(f"it ends after {len(vertices):,} of its {count:,} points")
    return vertices
